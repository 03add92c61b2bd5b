"""Leaving out of a backup the actions that provably cannot matter. No algorithm stands here.

Each step of each plan checks its own proof, and takes the full backup if that fails or would not
pay. So does a plan that measures the β's.

Folding. Where every member takes the action a*, V(x) = φ(x, a*)ᵀw + b(x, a*) is linear in w. The
share of all such states in ψ̂V is then Mw + Σ ψ̂(x) b(x, a*), with one d×d matrix
M = Σ ψ̂(x) φ(x, a*)ᵀ for all members. M follows ψ̂'s rank-one update.

RE-LSVI. No part of this proof assumes that the members are normal.

1. An ellipsoid for each step has the members' recent mean c and covariance LLᵀ, so a member has the
   weights c + Lz. It is fitted anew whenever the data have grown by 0.5%, or less often early on.
2. Each state's leader a* is its best action at c. A rival a overtakes it only if yᵀz > m, where
   y = Lᵀ(φ(x, a) − φ(x, a*)) and m is the leader's margin with its bonus at a floor.
3. Rivals are sorted by m/‖y‖. A plan tests only those below the largest ‖z‖ among its members.
4. The test runs on 16-bit integers, with a bound on their rounding. It may pass a rival too many,
   but none too few.
5. The rivals that pass are computed in float64. V is the leader's folded value plus their
   advantage, and the policy is read from the same comparisons.

A member beyond twice the usual distance, a bonus below its floor, or a value that may meet the clip
sends the step to the full backup. So little is skipped under the tight clip.

REPO. A softmax weight below e⁻⁴⁰ counts as 0, and a member's logits are linear in its sum Σw over
the epoch, which grows nearly along a ray. From an epoch's 16th episode on, and at growing
intervals, each state keeps the candidates that could have weight for some member that stays within
a radius of its ray. Each state's first candidate a₀ is folded. Where there are more, the ordinary
backup runs over them alone, on the features φ(x, a) − φ(x, a₀). A member that leaves the radius
sends the step to the full backup. A contraction runs the same on the features ρφ.

Folding adds the same terms in another order. So the ellipsoids, the leaders or candidates, and M
are among a checkpoint's shortcuts.
"""
