"""From estimates to a policy: noise, bonus, backup, selector and schedule."""
