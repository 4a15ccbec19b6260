"""Every operator, once, a module per family."""
