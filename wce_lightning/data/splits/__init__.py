"""Dividing frames into training, validation and test, and checking the division for leaks."""
