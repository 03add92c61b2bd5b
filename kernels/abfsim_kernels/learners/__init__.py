"""Whole learners, composed of estimators and planning parts."""
