"""What a learner has learnt from its data: θ̂, ψ̂ and their covariances."""
