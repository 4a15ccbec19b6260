"""Decompositions, solvers and functions of matrices. Leading axes are a batch."""
