"""Slow, obvious NumPy versions of the algorithms, for the fast ones to be compared with.

They share no code with the package. They keep their whole history, solve afresh each time and
draw nothing random: noise and trajectories are handed in. All is in the learner's units.

Conventions:

- Steps are 0..H-1. Features are [S, A, d]; tabular ones are one-hot at x*A + a.
- A trajectory has n <= H actions and n + 1 states, the last being ENDED if the episode ended.
  Its reward sums cover the steps that were played, and nothing for the steps after the end.
- Parameters and noise come in G groups: one for each step, or a single one if `tied`.
- `offered` [S, A] marks the actions that may be chosen, at least one in every state.
  The others have Q = -inf and probability 0.
- Actions and members are ranked by unclipped value, and ties go to the lowest index.
"""
