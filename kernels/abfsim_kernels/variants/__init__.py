"""What users' compiled parts are made from and shown, and how they join an ensemble learner."""
