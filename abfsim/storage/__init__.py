"""What abfsim stores: the results folder, checkpoints and saved agents."""
