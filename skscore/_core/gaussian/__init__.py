"""The Gaussian with a sparse precision."""
