"""Sparse tensors, and the operators on lists of positions that they and graphs are made from."""
