"""Why a run fails to learn, and what to try."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from abfsim_kernels.arrays import Flags, Floats

from ..specs import spec_text
from ..storage.checkpoint import Summary
from ..storage.description import Description

FEWEST_EPISODES_JUDGED = 1000
_NEGLIGIBLE_TAIL, _POOR_TAIL = 0.02, 0.2
# Regret growing like √K brings its rate down to 0.6 between the two windows.
_SLOW_RATIO, _FLAT_RATIO = 0.65, 0.85
_LARGE_DISTURBANCE = 0.01  # of the episodes
_HAVE_PRESETS = ("re-lsvi", "repo", "repo-tabular")
_BETAS, _FLOORS = ("beta_r", "beta_p"), ("noise_factor", "spread_factor")
_STEP = 4  # the factor by which to raise them
_SLOW_BY_DESIGN = "it takes the small steps that any sequence of rewards allows. Try more episodes"


def advice_on_change(described: Description, is_behind: Flags) -> str | None:
    """The advice where rewards change, for the seeds that are far behind."""
    if not is_behind.any():
        return None
    cause = (
        "its estimates assume rewards that never change. To see whether that is the cause, compare "
        "a run on fixed rewards, and u-po"
    )
    if described.algorithm == "u-po":
        cause = _SLOW_BY_DESIGN
    return (
        f"{described.label} on {described.environment} is far behind the best fixed policy"
        f"{_in_some(is_behind)}: {cause}."
    )


def _in_some(flags: Flags) -> str:
    return "" if flags.all() else f" in {flags.sum()} of {len(flags)} seeds"


class Advisor:
    """`late` and `earlier` are each seed's loss in an episode, late and in the middle of the run.

    Every loss here is a share of `yardstick`, that of random actions without large penalties.
    No remedy lowers a β below its default: that helps most seeds, and stalls some for ever.
    """

    def __init__(
        self,
        described: Description,
        summaries: Sequence[Summary],
        late: Floats,
        earlier: Floats,
        yardstick: float,
    ) -> None:
        self.described, self.late, self.yardstick = described, late, yardstick
        self.tails = tails = late / yardstick
        self.earlier = earlier / yardstick
        self.parameters, self.misfits = described.parameters, [seed.misfit for seed in summaries]
        self.greedy_losses = self._losses([seed.greedy_value for seed in summaries])
        self.optimism = -self._losses([seed.planned_value for seed in summaries])
        # Without noise and bonus the learner would lose far less, or its V̂ still means nothing.
        self.explores = (self.greedy_losses < tails / 4) | (self.optimism > 2)
        if self.parameters.get("warmup"):  # states that it left unknown are worth 0 for ever
            self.explores &= self.optimism > 0
        has_misfit = np.array([seed is not None for seed in self.misfits])
        # An adaptive regression takes a misfit for noise, and so explores the more.
        is_given = "reward_features" not in (described.defaulted or ())
        hides_misfit = self._has("adaptive") and is_given
        self.cannot_fit = has_misfit & ((self.greedy_losses > tails / 5) | hides_misfit)

    def _losses(self, values: list[float | None]) -> Floats:
        return (self.described.optimal_value - np.array(values, float)) / self.yardstick

    def _failing(self) -> Flags:
        """The seeds that fail. One tail is noisy, so a seed is harder to blame than the mean."""
        tails, mean, before = self.tails, self.tails.mean(), self.earlier.mean()
        failing = tails > np.maximum(_FLAT_RATIO * self.earlier, _POOR_TAIL)
        if mean > max(_FLAT_RATIO * before, _NEGLIGIBLE_TAIL):
            failing |= tails > _NEGLIGIBLE_TAIL
        elif mean > max(_SLOW_RATIO * before, _NEGLIGIBLE_TAIL):
            has_cause = self.cannot_fit | (self.explores & (self.optimism > 0.25))
            failing |= has_cause & (tails > _NEGLIGIBLE_TAIL)
        return failing | (self.explores & (tails > _POOR_TAIL) & (mean > _POOR_TAIL))

    def advice(self) -> str | None:
        if np.isnan(self.earlier).any() or not (failing := self._failing()).any():
            return None
        described, tail = self.described, self.tails[failing].mean()
        is_flat = tail > _FLAT_RATIO * self.earlier[failing].mean()
        state = (
            "has stopped learning" if is_flat and described.algorithm != "u-po" else "learns slowly"
        )
        loss, penalty = f"tail regret {tail:.2g}", ""
        if described.cautious_value > described.uniform_value:
            loss = f"a late episode loses {self.late[failing].mean():.2g}"
            penalty = (
                " One large penalty sets the rewards' range, and with it the constants. If it only "
                "forbids an action, leave that action out of the model."
            )
        opening = (
            f"{described.label} on {described.environment} {state}{_in_some(failing)} ({loss})"
        )
        return f"{opening}: {self._cause_and_remedy(failing)}.{penalty}"

    def _cause_and_remedy(self, failing: Flags) -> str:
        """Why the seeds that lose the most do so, and what to try."""

        def holds(flags: Flags) -> bool:
            return bool(self.tails[failing & flags].sum() > self.tails[failing].sum() / 2)

        if self.described.algorithm == "greedy":
            return f"it does not explore. Try {self._auto()}"
        if cause := self._disturbance():
            return f"{cause}. Try more episodes"
        if self.described.algorithm == "u-po":
            return _SLOW_BY_DESIGN
        if holds(self.explores & ~self.cannot_fit) or holds(self.optimism > 2):
            return self._exploring(holds(self.greedy_losses < self.tails / 20))
        if holds(self.cannot_fit):
            return self._misfit(self.misfits[np.argmax(failing & self.cannot_fit)])
        if holds(np.isfinite(self.greedy_losses)) or holds(self.optimism < self.tails / 10):
            return self._wrongly_sure()
        # Labels, preferences and sampled or format-1 runs leave no estimates to judge.
        return f"the cause is unknown. Try {self._default_betas(False) or 'more episodes'}"

    def _disturbance(self) -> str | None:
        """A corruption or a delay that is large for this run."""
        corrupted, delay = (self.described.options.get(key, 0) for key in ("corrupted", "delay"))
        if max(corrupted, delay) <= _LARGE_DISTURBANCE * self.described.episodes:
            return None
        if corrupted >= delay:
            return f"it has not yet outweighed its {corrupted:,} corrupted totals"
        return f"its totals arrive {delay:,} episodes late"

    def _exploring(self, knows_better: bool) -> str:
        remedies = [
            self._auto() * self._could_be_auto(),
            self._default_betas(True),
            "more episodes",
        ]
        cause = ", though its estimates already give a far better policy" * knows_better
        return f"it is still exploring{cause}. Try {', or '.join(filter(None, remedies))}"

    def _misfit(self, form: str | None) -> str:
        if form == "features":
            return "its features cannot fit this model's values. Try without features="
        remedy = self._auto() if self._could_be_auto() else self._changed(reward_features=form)
        if self.described.algorithm not in _HAVE_PRESETS:
            remedy = self._auto()
        cause = f"its reward model cannot fit, since these rewards need reward_features={form}"
        return f"{cause}. Try {remedy}"

    def _wrongly_sure(self) -> str:
        remedies = [self._auto()] * self._could_be_auto()
        if self.parameters.get("warmup"):
            remedies.append(f"no warmup: {self._changed(warmup=0)}")
        else:
            remedies.append(self._default_betas(False) or self._higher_betas())
        return f"it is wrongly sure, and settled too early. Try {', or '.join(remedies)}"

    def _has(self, choice: str) -> bool:
        return choice in map(self.parameters.get, ("reward_regression", "transition_widths"))

    def _could_be_auto(self) -> bool:
        return self.described.algorithm in _HAVE_PRESETS and self.parameters["preset"] != "auto"

    def _auto(self) -> str:
        """The settings of preset=auto, with the same feedback."""
        name, segments = self.described.algorithm, self.parameters.get("segments", 1)
        settings = {"preset": "auto"} | ({"segments": segments} if segments > 1 else {})
        settings |= {"hold": 0} if self.described.options["evaluate"] < 1 else {}
        return spec_text(name if name in _HAVE_PRESETS else "re-lsvi", settings)

    def _default_betas(self, are_large: bool) -> str:
        """The remedy of leaving out the β's that were given above, or not above, the usual ones."""
        horizon, defaulted = self.described.shape[0], self.described.defaulted
        usual = {
            "beta_r": 1.0 if self._has("adaptive") else max(horizon**0.5 / 2, horizon / 4),
            "beta_p": 1.0 if self._has("bernstein") else horizon / 4,
        }
        given = [
            name
            for name in usual.keys() & self.parameters.keys() - set(defaulted or usual)
            if (self.parameters[name] > usual[name]) == are_large
        ]
        if not given:
            return ""
        return f"the default {' and '.join(sorted(given))}: {self._changed(**dict.fromkeys(given))}"

    def _higher_betas(self) -> str:
        """The remedy of raising the β's, and their floors with them."""
        names = [name for name in (*_BETAS, *_FLOORS) if self.parameters.get(name)]
        raised = {name: float(f"{_STEP * self.parameters[name]:.2g}") for name in names}
        return f"a higher {self.described.explores_with}: {self._changed(**raised)}"

    def _changed(self, **changes: Any) -> str:
        """The user's own settings under the same preset, but for these. None leaves one out."""
        left_out = {"source", *(self.described.defaulted or ())} - {"preset"}
        given = {name: value for name, value in self.parameters.items() if name not in left_out}
        settings = {name: value for name, value in (given | changes).items() if value is not None}
        return spec_text(self.described.algorithm, settings)
