"""Figures. They take plain curves, so that anything above may draw itself."""
