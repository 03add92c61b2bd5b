"""A learner that holds its plans, and the sums of its data since the last one.

`Held` says when the learner plans, and how long a block is. `NewData` keeps the sums apart from the
estimators, and merges them before the next plan. `FlowData` adds a flow's sums to them.

After 10¹² rows the ridge is below the rounding of Λ, so Λ is never formed. New rows are whitened by
the current root of Λ⁻¹ before they are merged with it. A flow becomes rows by a Cholesky factor of
its Σφφᵀ, which drops directions under 10⁻¹³ of the diagonal.

An episode of an exact block takes H draws. Summing it costs up to D²/2 in a panel of `PendingRows`,
or H²/2 for one-hot features. `PathSums` needs H²·d/2 additions, or H²/2 counts where each step
visits at most 64 pairs, but serves neither tied steps, segments, early ends nor over 65,536 pairs.
Without it a run with flows takes 1.2 to 1.7 times as long, and one of exact blocks 2.9 times.
"""
