"""Runs the operator test records, and variations of them, on Yuloh and on real Paddle. See `make differential`."""
