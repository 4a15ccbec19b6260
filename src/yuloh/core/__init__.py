"""Tensors, the tape that differentiates them, and the registry that turns a formula into an operator."""
