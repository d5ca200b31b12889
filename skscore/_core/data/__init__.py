"""Blocks, threads and subsamples: the only code that knows where rows live."""
