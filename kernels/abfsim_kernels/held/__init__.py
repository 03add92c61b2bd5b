"""A learner that holds its plans, and the sums of its data since the last one.

Begin with `learner.Held`, which says when the learner plans and how long a block is. While a plan
is held, the estimators must stay as they are, since the policy is read from them. So new data wait
apart, in a `HeldEstimator` for each estimator, and are merged just before the next plan. A batch
adds rows to those sums, and a flow adds its own sums through `FlowData`.

After 10¹² rows the ridge is below the rounding of Λ, so Λ is never formed. New rows are first
*whitened*, which means multiplied by the current root R of Λ⁻¹, and then merged with that root. A
flow becomes rows by a Cholesky factor of its Σφφᵀ, which drops directions under 10⁻¹³ of the
diagonal.

An episode of an exact block takes H draws. Summing it costs up to D²/2 in a panel of `PendingRows`,
or H²/2 for one-hot features. `PathSums` is a faster way for general features. It needs H²·d/2
additions, or H²/2 counts where each step visits at most 64 pairs. It does not serve tied steps,
segments, early ends or over 65,536 pairs. Without it a run with flows takes 1.2 to 1.7 times as
long, and one of exact blocks 2.9 times.
"""
