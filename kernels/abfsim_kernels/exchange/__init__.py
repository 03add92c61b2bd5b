"""What the world and a learner hand each other: episodes, policies and forecasts."""
