"""The primitives, a module per family. Each states its type rule, its NumPy meaning and its derivative together."""
