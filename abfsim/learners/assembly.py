"""Composing the ensemble learner in its two ways, with or without parts of a user's."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from abfsim_kernels.estimators.ensemble import Ensemble
from abfsim_kernels.estimators.outcome_dynamics import OutcomeDynamics
from abfsim_kernels.estimators.protocols import Dynamics
from abfsim_kernels.estimators.rewards import Rewards
from abfsim_kernels.learners.ensemble_learner import EnsembleLearner
from abfsim_kernels.planning.betas import Betas
from abfsim_kernels.planning.bonuses import ProportionalBonus, VectorBonus
from abfsim_kernels.planning.clip import Clip
from abfsim_kernels.planning.greedy import GreedyBackup
from abfsim_kernels.planning.noise import RewardAndTransitionNoise, RewardNoise
from abfsim_kernels.planning.schedules import LOG_TWO, Epochs, Schedule
from abfsim_kernels.planning.selectors import Argmax, Hedge
from abfsim_kernels.planning.softmax import SoftmaxBackup
from abfsim_kernels.planning.sweep import Sweep
from abfsim_kernels.planning.widths import TableWidths, Widths
from abfsim_kernels.variants.adapters import BonusAdapter, NoiseAdapter, SelectorAdapter
from abfsim_kernels.variants.contraction import ContractedBackup, ContractedFeatures
from abfsim_kernels.variants.kinds import Bonus, Contraction, EpochRule, Noise, Selector
from abfsim_kernels.variants.perturbation import Perturbation
from abfsim_kernels.variants.random_numbers import Random

from . import estimators, sweeps
from .betas import has_table_widths, new_betas
from .holding import doubling_epochs
from .knowledge import Knowledge
from .parameters import Parameters


@dataclass(frozen=True)
class Assembly:
    """What one learner is made from. A part that is not None is a user's, and replaces ours."""

    known: Knowledge
    parameters: Parameters
    seed: np.random.SeedSequence
    noise: Noise | None = None
    bonus: Bonus | None = None
    selector: Selector | None = None
    epoch_rule: EpochRule | None = None
    contraction: Contraction | None = None

    def ridge_value_iteration(self) -> EnsembleLearner:
        needs_bonus = self.parameters.beta_p > 0 or self.bonus is not None
        dynamics = estimators.ridge_dynamics(self.known, self.parameters, needs_bonus)
        return self.value_iteration(self._regression(dynamics, 0.0), dynamics)

    def value_iteration(self, rewards: Rewards, dynamics: Dynamics) -> EnsembleLearner:
        """RE-LSVI's composition, on any two estimators."""
        known, parameters = self.known, self.parameters
        betas = new_betas(parameters, known, has_bonus=True)
        ensemble = self._ensemble(dynamics, self.seed, has_transition_noise=self.noise is not None)
        widths = self._widths(dynamics)
        bonus: VectorBonus = ProportionalBonus(betas)
        if self.bonus:
            bonus = BonusAdapter(self.bonus, betas)
        backup = GreedyBackup(dynamics, widths, bonus, self._clip(betas))
        sweep = Sweep(backup, dynamics, ensemble)
        if self.bonus is None or self.bonus.is_rising:
            sweep = sweeps.greedy_sweep(sweep, known, parameters, betas)
        return self._learner(
            rewards,
            sweep,
            betas=betas,
            widths=widths,
            noise=RewardNoise(betas),
            selector=Argmax(),
            schedule=Schedule(),
        )

    def policy_optimisation(self, dynamics: Dynamics) -> EnsembleLearner:
        """REPO's composition."""
        known, parameters = self.known, self.parameters
        betas = new_betas(parameters, known, has_bonus=False)
        noise_seed, hedge_seed = self.seed.spawn(2)
        ensemble = self._ensemble(dynamics, noise_seed, has_transition_noise=True)
        widths, contracted = self._widths(dynamics), None
        if self.contraction:
            top_reward = known.scale.limits(0.0, 1.0)[1]
            contracted = ContractedFeatures(dynamics, self.contraction, top_reward)
        kind: Any = ContractedBackup if contracted else SoftmaxBackup
        backup = kind(contracted or dynamics, ensemble, parameters.eta_policy, self._clip(betas))
        full = Sweep(backup, dynamics, ensemble)
        hedge = Hedge(parameters.ensemble_size, parameters.eta_hedge, hedge_seed)
        rewards = self._regression(dynamics, LOG_TWO)
        return self._learner(
            rewards,
            sweeps.softmax_sweep(full, known, parameters, betas),
            betas=betas,
            widths=widths,
            noise=RewardAndTransitionNoise(betas, widths),
            selector=hedge if parameters.selector == "hedge" else Argmax(),
            schedule=doubling_epochs(rewards, dynamics, parameters),
            warm_start=parameters.warm_start,
        )

    def _clip(self, betas: Betas) -> Clip:
        parameters = self.parameters
        per_beta = parameters.clip_factor / math.sqrt(parameters.ridge_r)
        low, high = self.known.scale.limits(*parameters.clip_limits)
        return Clip(betas, low, high, per_beta if parameters.clip == "loose" else 0.0)

    def _regression(self, dynamics: Dynamics, movement_needed: float) -> Rewards:
        needed = math.inf if self.epoch_rule else movement_needed
        return estimators.regression(self.known, self.parameters, dynamics, needed)

    def _ensemble(
        self, dynamics: Dynamics, seed: np.random.SeedSequence, has_transition_noise: bool
    ) -> Ensemble:
        is_apart = has_transition_noise and isinstance(dynamics, OutcomeDynamics)
        pairs = dynamics.states * dynamics.actions * is_apart
        return Ensemble(self.parameters.ensemble_size, dynamics.dim, dynamics.store, seed, pairs)

    def _widths(self, dynamics: Dynamics) -> Widths:
        if has_table_widths(self.parameters, self.known):
            assert isinstance(dynamics, OutcomeDynamics)
            return TableWidths(dynamics, self.known.total_bound, self.parameters.segments)
        return Widths()

    def _learner(self, rewards: Rewards, sweep: Sweep, **parts: Any) -> EnsembleLearner:
        """The learner of these parts, but for those that a user replaces in either composition."""
        seeds = self.seed.spawn(2) if self.noise or self.selector else []
        if self.noise:
            zeta = Perturbation(
                rewards,
                sweep.dynamics,
                sweep.ensemble,
                parts["widths"],
                parts["betas"],
                Random(seeds[0]),
            )
            parts["noise"] = NoiseAdapter(self.noise, zeta)
        if self.selector:
            parts["selector"] = SelectorAdapter(self.selector, Random(seeds[1]))
        if self.epoch_rule:
            parts["schedule"] = Epochs(sweep.dynamics, self.epoch_rule)
        watches_clip = self.known.watches_clip and math.isfinite(sweep.backup.clip.high)
        ended_reward = self.known.scale.ended_reward
        return EnsembleLearner(
            rewards, sweep, **parts, ended_reward=ended_reward, watches_clip=watches_clip
        )
