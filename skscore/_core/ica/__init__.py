"""Complete independent component analysis."""
