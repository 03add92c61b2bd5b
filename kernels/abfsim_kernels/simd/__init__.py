"""Vectors, the layout of arrays that feeds them, and random numbers."""
