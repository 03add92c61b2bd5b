"""Every default, as a table, and the one function that turns settings into values.

An entry is a constant, or a formula in the other values and in what the learner is told. A value
that the user gave comes first. Then come the entries of the parts that measure, of the preset, of
the learner, and the shared ones. docs/parameters.md gives the reason for each constant.
"""

import math
from collections.abc import Container, Mapping
from typing import Any

from ..errors import InputError
from .knowledge import Knowledge
from .parameters import PARAMETERS, segment_count
from .settings import Algorithm, Values, given_values, values_of

Table = Mapping[str, Any]

BETAS, FACTORS = ("beta_r", "beta_p"), ("noise_factor", "spread_factor")
SET_THE_BETAS = (*BETAS, *FACTORS, "ridge_p")
_NOISE, _SPREAD = 0.27, 0.5  # c and c′

SHARED: Table = {
    "ensemble_size": lambda v: ensemble_size(v.delta),
    "noise_factor": _NOISE,
    "spread_factor": _SPREAD,
    "beta_r": lambda v: v.noise_factor,
    "beta_p": lambda v: math.sqrt(v.ridge_p * v.known.dim) * v.known.total_bound,
    "beta_clip": 10.0,
    "clip_factor": lambda v: 0.0 if "beta_clip" in v.given else v.beta_clip,
    "ridge_r": 1.0,
    "ridge_p": lambda v: 0.0005 / v.known.dim,
    "eta_policy": 30.0,
    "eta_hedge": 30.0,
    "scaled_features": lambda v: not v.given.keys() & {"ridge_r", "ridge_p"},
}
# A held plan or an epoch keeps one draw of the noise for long, so that draw must reach further.
_REPO: Table = {"spread_factor": 0.2, "noise_factor": 0.33}
# The best of an ensemble draws about two deviations. A single draw needs twice the factor to reach
# as far, and a bonus without any noise four times.
_ONE_DRAW: Table = {"noise_factor": 2 * _NOISE}
_ONLY_A_BONUS: Table = {"noise_factor": 4 * _NOISE}
_LABELS: Table = {"offset": lambda v: v.known.horizon / 2}
_LEARNERS: dict[str, Table] = {
    "re-lsvi": {"noise_factor": lambda v: _NOISE if v.hold else 0.19},
    "repo": _REPO,
    "repo-tabular": _REPO,
    "lsvi-ucb": _ONLY_A_BONUS,
    "ucbvi": _ONLY_A_BONUS,
    "rlsvi": {**_ONE_DRAW, "spread_factor": _SPREAD / 2, "beta_r": SHARED["beta_p"]},
    "psrl": _ONE_DRAW,
    "ucbvi-ts": {
        **_ONE_DRAW,
        "spread_factor": lambda v: 0.0 if v.known_model else _SPREAD,
        "beta_p": lambda v: 0.0 if v.known_model else SHARED["beta_p"](v),
    },
    "pr-lsvi": {"ridge_p": 0.05},
    "label-ucbvi": _LABELS,
    "label-ts": _LABELS,
    "seg-ts": {"beta_p": lambda v: v.known.scale.span, "tied": lambda v: v.known.stationary},
    "u-po": {"eta_policy": 1.0, "beta_p": lambda v: 0.0 if v.known_model else 1.0},
}

_AUTO: Table = {
    "reward_regression": "adaptive",
    "transition_widths": "bernstein",
    "centred_rewards": True,
    "tied": lambda v: v.known.stationary,
    "reward_features": lambda v: v.known and v.known.reward_form,
    "hold": 0.25,
    "warm_start": True,
}
# A feature function only approximates V. Its errors widen V's span, and diverge under a loose clip.
_AUTO_ON_A_FUNCTION: Table = {
    "spread_factor": 0.025,
    "clipped_values": True,
    "beta_clip": 1.0,
    "clip_factor": 0.0,
}
_ADAPTIVE: Table = {"ridge_r": 4.0}
_TABLE_WIDTHS: Table = {
    # REPO's widths are only drawn, and may miss an unlucky pair, so the rewards' noise must help.
    "beta_r": lambda v: v.noise_factor / (_NOISE if v.is_repo else 1.0),
    "beta_p": lambda v: 0.5 if v.is_repo else 1.0,
    "spread_factor": 0.0,
}

# Where the analysis gives only the order of a constant, its factor is 1.
_THEORY: Table = {
    "ensemble_size": lambda v: ensemble_size(v.delta, v.episodes),
    "noise_factor": 0.0,
    "spread_factor": 0.0,
    "beta_r": lambda v: _confidence_radius(v),
    "beta_p": lambda v: v.known.dim * v.known.horizon * (1.0 if v.is_repo else _reward_bound(v)),
    "beta_clip": lambda v: _reward_bound(v),
    "clip_factor": 0.0,
    "ridge_r": lambda v: float(v.known.horizon),
    "ridge_p": 1.0,
    "eta_policy": lambda v: _step_size(v),
    "eta_hedge": lambda v: _step_size(v),
    "warmup": lambda v: math.ceil(math.sqrt(v.episodes)) * (v.learner == "repo"),
    "scaled_features": False,
}
_PRESETS = {"practical": {}, "auto": _AUTO, "theory": _THEORY}


class Resolver:
    """The values of an algorithm's parameters, as attributes. A formula is worked out when read.

    Without `known`, it has only the choices that shape what the learner is to be told.
    """

    def __init__(self, algorithm: Algorithm, known: Knowledge | None = None) -> None:
        self.known, self.given = known, given_values(algorithm)
        names = (str(vars(kind).get("name")) for kind in type(algorithm).__mro__)
        self.learner = next(filter(_LEARNERS.__contains__, names), "")  # a variant's is its base
        self.is_repo = self.learner.startswith("repo")
        preset = _PRESETS[self.given.get("preset", "practical")]
        self._entries = {**SHARED, **_LEARNERS.get(self.learner, {}), **preset, **self.given}
        if self.preset == "auto" and known and not known.numbers_states:
            self._entries |= _AUTO_ON_A_FUNCTION
        if self.reward_regression == "adaptive":
            self._entries |= _ADAPTIVE
        if self.transition_widths == "bernstein" and known and known.features is None:
            self._entries |= _TABLE_WIDTHS
        for factor, beta in beta_of_factors(values_of(algorithm)).items():
            if beta in self.given:  # which makes it absolute
                self._entries[factor] = 0.0
        self._entries |= self.given
        if known and "segments" in self.given:
            self._entries["segments"] = segment_count(self.given["segments"], known.horizon)

    def __getattr__(self, name: str) -> Any:
        entry = self._entries.get(name, PARAMETERS[name].default)
        return entry(self) if callable(entry) else entry

    @property
    def episodes(self) -> int:
        assert self.known
        return planned_episodes(self.known)


def resolve(algorithm: Algorithm, known: Knowledge) -> Values:
    """The value of each of the algorithm's parameters."""
    resolver = Resolver(algorithm, known)
    values = values_of(algorithm).items()
    return {name: getattr(resolver, name) if name in PARAMETERS else own for name, own in values}


def beta_of_factors(names: Container[str]) -> dict[str, str]:
    """The β that each factor sets, among a learner's parameters. Its only β has both factors."""
    betas = [name for name in BETAS if name in names]
    return dict(zip(FACTORS, betas[:1] + betas[-1:], strict=False))


def ensemble_size(delta: float, episodes: int = 1) -> int:
    """m = ⌈9 ln(K/δ)⌉ makes some member optimistic in each of K episodes, but for a chance δ."""
    return math.ceil(9 * math.log(episodes / delta))


def planned_episodes(known: Knowledge) -> int:
    if known.planned_episodes is None:
        raise InputError("preset='theory' depends on the number of episodes: give planned_episodes")
    return known.planned_episodes


def _coordinates(v: Any) -> int:
    return v.known.dim * (1 if v.tied else v.known.horizon)


def _confidence_radius(v: Any) -> float:
    """The self-normalised bound on ‖θ − θ̂‖ in the norm of Λ, for ‖θ_h‖ ≤ √d."""
    horizon, coordinates = v.known.horizon, _coordinates(v)
    squared_row_norm = horizon**2 if v.tied else horizon
    growth = math.log1p(v.episodes * squared_row_norm / (v.ridge_r * coordinates))
    deviation = horizon / 2  # of a total in [0, H], by Hoeffding's lemma
    noise = deviation * math.sqrt(2 * math.log(1 / v.delta) + coordinates * growth)
    return noise + math.sqrt(v.ridge_r * coordinates)


def _reward_bound(v: Any) -> float:
    """|φᵀ(θ̂ + ζ)| ≤ 1 + ‖φ‖ (‖θ̂ − θ‖ + ‖ζ‖) in the norms of Λ⁻¹ and Λ, for all mK draws."""
    draws = v.ensemble_size * v.episodes
    largest_normal = math.sqrt(_coordinates(v)) + math.sqrt(2 * math.log(draws / v.delta))
    return 1 + _confidence_radius(v) * (1 + largest_normal) / math.sqrt(v.ridge_r)


def _step_size(v: Any) -> float:
    return math.sqrt(v.known.dim / (v.known.horizon * v.episodes))
