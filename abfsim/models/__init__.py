"""The true models: validated arrays, with their exact values."""
