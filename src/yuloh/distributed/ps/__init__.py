"""Parameter-server mode: workers compute gradients, and servers hold the parameters and apply them."""
