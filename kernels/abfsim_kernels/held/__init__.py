"""Held plans: a learner that keeps its plan, and sums the new data apart until the next one."""
