"""The true model and the feedback that it gives. No learner may import this."""
