"""Results, and reading them from a folder."""
