"""The settings of each algorithm, and the compiled learner that they build."""
