"""Policy optimisation on U-functions, reconstructed after Lancewicki and Mansour (2025)."""

from dataclasses import dataclass

import numpy as np

from abfsim_kernels.estimators.transition_sets import ConfidenceSets, KnownTransitions
from abfsim_kernels.learners.u_functions import UFunctionLearner

from .. import checks
from ..learners.blueprint import Blueprint
from ..learners.feedback import Feedback
from ..learners.settings import Algorithm, documented


@documented
@dataclass(frozen=True, kw_only=True)
class UPO(Algorithm):
    """Policy optimisation on U-functions, for rewards that change. It is our reconstruction.

    `eta_policy` is a factor on the step size, and `beta_p` one on the transitions' intervals.
    """

    name = "u-po"

    known_model: bool = False
    eta_policy: float | None = None
    beta_p: float | None = None
    delta: float = 0.05

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.eta_policy is not None:
            checks.number("eta_policy of u-po", self.eta_policy, 1e-12, 1e12)


class _UPO(Blueprint, of=UPO):
    """Builds the learner on U-functions, with true transitions or with confidence sets."""

    feedback = Feedback
    uses_features = False
    tuned = ("eta_policy", "beta_p")

    def build(self, seed: np.random.SeedSequence) -> UFunctionLearner:
        known, parameters = self.known, self.parameters
        sizes = known.horizon, known.states, known.actions
        return UFunctionLearner(
            KnownTransitions(known.horizon, *known.true_model)
            if known.true_model
            else ConfidenceSets(*sizes, parameters.beta_p, parameters.delta),
            known.offered,
            parameters.eta_policy,
            known.scale.ended_reward,
            min(known.delay, known.run_length),
        )
