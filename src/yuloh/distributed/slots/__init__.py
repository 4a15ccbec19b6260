"""Datasets over MultiSlot files, and the generators that write that format."""
