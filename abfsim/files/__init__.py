"""Reading the models and logs that users bring."""
