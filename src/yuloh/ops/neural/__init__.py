"""Activations, losses and the other plain building blocks of networks."""
