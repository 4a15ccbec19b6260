"""Operators over images: convolution, pooling, normalisation, padding and resampling."""
