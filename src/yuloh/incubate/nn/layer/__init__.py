"""The fused layers, each under the path that libraries import."""
