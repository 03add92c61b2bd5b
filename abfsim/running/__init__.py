"""From settings to curves: experiments, simulations and their scheduling."""
