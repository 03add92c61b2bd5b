"""Learning a policy from logged episodes."""
