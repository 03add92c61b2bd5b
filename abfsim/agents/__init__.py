"""Learners driven one step at a time, on a system of the user's own."""
