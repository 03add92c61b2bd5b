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
_HAVE_PRESETS = ("re-lsvi", "repo", "repo-tabular")
_STEP = 4  # the factor by which to change the β's


class Advisor:
    """`tails` and `earlier` are each seed's regret late and in the middle of the run.

    They, and every loss here, are shares of the uniform policy's.
    """

    def __init__(
        self, described: Description, summaries: Sequence[Summary], tails: Floats, earlier: Floats
    ) -> None:
        self.described, self.tails, self.earlier = described, tails, earlier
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
        best = self.described.optimal_value
        return (best - np.array(values, float)) / ((best - self.described.uniform_value) or 1.0)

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
        seeds = "" if failing.all() else f" in {failing.sum()} of {len(failing)} seeds"
        state = "has stopped learning" if is_flat else "learns slowly"
        opening = (
            f"{described.label} on {described.environment} {state}{seeds} (tail regret {tail:.2g})"
        )
        return f"{opening}: {self._cause_and_remedy(failing)}."

    def _cause_and_remedy(self, failing: Flags) -> str:
        """Why the seeds that lose the most do so, and what to try."""

        def holds(flags: Flags) -> bool:
            return bool(self.tails[failing & flags].sum() > self.tails[failing].sum() / 2)

        if self.described.algorithm == "greedy":
            return f"it does not explore. Try {self._auto()}"
        if holds(self.explores & ~self.cannot_fit) or holds(self.optimism > 2):
            # Smaller β's risk a stall, unless the estimates are all but right already.
            return self._exploring(holds(self.greedy_losses < self.tails / 20))
        if holds(self.cannot_fit):
            return self._misfit(self.misfits[np.argmax(failing & self.cannot_fit)])
        if holds(np.isfinite(self.greedy_losses)) or holds(self.optimism < self.tails / 10):
            return self._wrongly_sure()
        # Labels, preferences and sampled or format-1 runs leave no estimates to judge.
        others = [spec for spec in map(self._scaled, (_STEP, 1 / _STEP)) if spec != self._changed()]
        return f"the cause is unknown. Try {' and '.join(others)}"

    def _exploring(self, knows_better: bool) -> str:
        remedies = [self._auto()] * self._could_be_auto()
        if not knows_better:
            return f"it is still exploring. Try {', or '.join([*remedies, 'more episodes'])}"
        remedies.append(f"lower {self.described.explores_with}: {self._scaled(1 / _STEP)}")
        cause = "it is still exploring, though its estimates already give a far better policy"
        return f"{cause}. Try {', or '.join(remedies)}"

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
            remedies.append(f"a higher {self.described.explores_with}: {self._scaled(_STEP)}")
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

    def _scaled(self, factor: float) -> str:
        """The settings with the β's scaled by a factor, or as far as their usual values."""
        horizon = self.described.shape[0]
        usual = {
            "beta_r": 1.0 if self._has("adaptive") else horizon**0.5 / 4,
            "beta_p": 1.0 if self._has("bernstein") else horizon / 4,
        }
        if self.described.explores_with == "beta_r":
            usual = {"beta_r": horizon / 4}
        further = max if factor > 1 else min
        betas = {
            name: float(f"{further(factor * self.parameters[name], value):.2g}")
            for name, value in usual.items()
            if name in self.parameters
        }
        return self._changed(**betas)

    def _changed(self, **changes: Any) -> str:
        """The user's own settings, but for these."""
        described = self.described
        left_out = ("source", *(described.defaulted or ()))
        given = {name: value for name, value in self.parameters.items() if name not in left_out}
        return spec_text(described.algorithm, given | changes)
