"""Sparse tensors. Libraries import this package whether or not they go on to use it."""
