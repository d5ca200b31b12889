"""Denoise a picture with filters that were learnt from its own patches."""
