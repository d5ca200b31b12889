"""The numerical core: arrays in, arrays out, and no scikit-learn."""
