"""Sharded training, under the paths that libraries import."""
