"""Independent implementations to time abfsim against. They share no code with it."""
