"""REPO, for linear and for tabular models."""

import math
from dataclasses import dataclass

import numpy as np

from abfsim_kernels.estimators.protocols import Dynamics
from abfsim_kernels.learners.ensemble_learner import EnsembleLearner
from abfsim_kernels.learners.warm_up import WarmedUp

from ..learners import estimators, presets
from ..learners.blueprint import Blueprint
from ..learners.settings import Values
from .stepwise import StepwiseAlgorithm


@dataclass(frozen=True, kw_only=True)
class REPO(StepwiseAlgorithm):
    """Randomised ensemble policy optimisation with Hedge, from episode totals."""

    name = "repo"

    preset: str | None = None
    delta: float | None = None
    ensemble_size: int | None = None
    beta_r: float | None = None
    beta_p: float | None = None
    noise_factor: float | None = None
    spread_factor: float | None = None
    ridge_r: float | None = None
    ridge_p: float | None = None
    eta_policy: float | None = None
    eta_hedge: float | None = None
    selector: str | None = None
    warm_start: bool | None = None
    clipped_values: bool | None = None
    warmup: int | None = None
    known_threshold: float | None = None
    tied: bool | None = None
    segments: int = 1
    hold: float | None = None
    growth: bool | None = None
    reward_features: str | None = None
    reward_regression: str | None = None
    transition_widths: str | None = None
    centred_rewards: bool | None = None
    scaled_features: bool | None = None


class REPOBlueprint(Blueprint, of=REPO):
    improves_policy = True
    tuned = ("beta_p", "beta_r", "eta_policy", "eta_hedge")

    def defaults(self, given: REPO) -> Values:
        known, values = self.known, presets.shared(self.known, given, auto_hold=0.25)
        values |= {"ridge_p": 1.0, "selector": "hedge", "known_threshold": 0.5}
        is_auto = given.preset == "auto"
        # A feature function only approximates V, and without a clip the backups can diverge.
        values |= {"warm_start": is_auto, "clipped_values": is_auto and not known.numbers_states}
        if given.preset == "theory":
            episodes = presets.planned_episodes(known)
            eta = math.sqrt(known.dim / (known.horizon * episodes))
            values |= {
                "beta_p": float(known.dim * known.horizon),
                "eta_policy": eta,
                "eta_hedge": eta,
                "warmup": math.ceil(math.sqrt(episodes)) if self.uses_features else 0,
            }
        else:
            noise = 0.27 if values["reward_regression"] == "adaptive" else 0.33
            spread = 0.85 if presets.widens_pairs(values, known) else 0.2
            values |= presets.floor_factors(given, noise, spread) | {
                "beta_r": math.sqrt(known.total_bound) / 2,
                "beta_p": known.total_bound / 10,
                "eta_policy": 30.0,
                "eta_hedge": 30.0,
                "warmup": 0,
            }
        # The best of the members draws about two deviations, so half a width is enough.
        # In a table each action has a noise of its own, and the best of many draws further still.
        draws = max(2.0, math.log(known.actions)) if known.features is None else 2.0
        return presets.with_measured(values, known, {"beta_p": 1 / draws})

    def new_dynamics(self) -> Dynamics:
        return estimators.ridge_dynamics(self.known, self.parameters, self.parameters.warmup > 0)

    def build(self, seed: np.random.SeedSequence) -> EnsembleLearner | WarmedUp:
        learner = self.assembly(seed).policy_optimisation(self.new_dynamics())
        parameters = self.parameters
        if parameters.warmup == 0:
            return learner
        return WarmedUp(learner, parameters.warmup, parameters.beta_p, parameters.known_threshold)


@dataclass(frozen=True, kw_only=True)
class TabularREPO(REPO):
    """REPO on counts, with the empirical transitions in place of the ridge estimate."""

    name = "repo-tabular"


class _TabularREPO(REPOBlueprint, of=TabularREPO):
    uses_features = False

    def new_dynamics(self) -> Dynamics:
        prior = {"ridge": self.parameters.ridge_p, "untried_variance": 1 / self.parameters.ridge_p}
        return estimators.count_dynamics(self.known, self.parameters, **prior)
