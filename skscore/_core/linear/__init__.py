"""Moments and whitening."""
