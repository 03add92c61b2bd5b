"""Why a run fails to learn, and what to try."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from abfsim_kernels.arrays import Flags, Floats

from ..learners.defaults import SET_THE_BETAS
from ..specs import spec_text
from ..storage.checkpoint import Checkpoint
from ..storage.description import Description

FEWEST_EPISODES_JUDGED = 1000
_NEGLIGIBLE_TAIL, _POOR_TAIL = 0.02, 0.2
# Regret growing like √K brings its rate down to 0.6 between the two windows.
_SLOW_RATIO, _FLAT_RATIO = 0.65, 0.85
_LARGE_DISTURBANCE = 0.01  # of the episodes
_HAVE_PRESETS = ("re-lsvi", "repo", "repo-tabular")
_SETTLED = 0.9  # the chance of a policy's likeliest action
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


def _is_settled(run: Checkpoint) -> bool:
    """Whether the last policy hardly draws its actions, in the states that were visited."""
    if "visits" not in run.learnt:
        return False
    return np.average(run.policy.max(axis=2), weights=run.learnt["visits"].sum(axis=2)) > _SETTLED


class Advisor:
    """`late` and `earlier` are each seed's loss in an episode, late and in the middle of the run.

    Every loss here is a share of `yardstick`, that of random actions without large penalties.
    No remedy leads away from the default β's, so none can undo another. Lower ones help most seeds
    and stall some for ever, and the defaults already widen until a learner tries everything.
    """

    def __init__(
        self,
        described: Description,
        runs: Sequence[Checkpoint],
        late: Floats,
        earlier: Floats,
        yardstick: float,
    ) -> None:
        self.described, self.late, self.yardstick = described, late, yardstick
        summaries = [run.summary for run in runs]
        self.runs = runs
        self.has_wide_betas = np.array([seed.has_wide_betas for seed in summaries])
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
        hides_misfit = self.parameters.get("reward_regression") == "adaptive" and is_given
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
        cause, lasts = self._cause_and_remedy(failing)
        is_flat = tail > _FLAT_RATIO * self.earlier[failing].mean()
        state = "has stopped learning" if is_flat and lasts else "learns slowly"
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
        return f"{opening}: {cause}.{penalty}"

    def _cause_and_remedy(self, failing: Flags) -> tuple[str, bool]:
        """Why the seeds that lose the most do so and what to try, and whether that cause lasts."""

        def holds(flags: Flags) -> bool:
            return bool(self.tails[failing & flags].sum() > self.tails[failing].sum() / 2)

        if self.described.algorithm == "greedy":
            return f"it does not explore. Try {self._auto()}", True
        if cause := self._disturbance():
            return f"{cause}. Try more episodes", False
        if self.described.algorithm == "u-po":
            return _SLOW_BY_DESIGN, False
        if holds(self.explores & ~self.cannot_fit) or holds(self.optimism > 2):
            knows_better = holds(self.greedy_losses < self.tails / 20)
            cause = ", though its estimates already give a far better policy" * knows_better
            remedy = self._remedy(SET_THE_BETAS if holds(self.has_wide_betas) else ())
            return f"it is still exploring{cause}. {remedy}", False
        if holds(self.cannot_fit):
            return self._misfit(self.misfits[np.argmax(failing & self.cannot_fit)]), True
        if self.parameters.get("warmup"):
            cause = "its warm-up may have left states unknown, which are worth 0 for ever"
            return f"{cause}. Try no warmup: {self._changed(warmup=0)}", True
        is_settled = np.array([_is_settled(run) for run in self.runs])
        hopes_for_no_more = is_settled & (self.optimism < self.tails / 10)
        given = () if holds(self.has_wide_betas) else (*SET_THE_BETAS, "ridge_r")
        if holds(hopes_for_no_more & (self.greedy_losses > self.tails / 2)):
            cause = "it is wrongly sure, and its estimates favour a poor policy"
            return f"{cause}. {self._remedy(given)}", bool(self._given(given))
        return f"the cause is unknown. {self._remedy(given)}", False

    def _disturbance(self) -> str | None:
        """A corruption or a delay that is large for this run."""
        corrupted, delay = (self.described.options.get(key, 0) for key in ("corrupted", "delay"))
        if max(corrupted, delay) <= _LARGE_DISTURBANCE * self.described.episodes:
            return None
        if corrupted >= delay:
            return f"it has not yet outweighed its {corrupted:,} corrupted totals"
        return f"its totals arrive {delay:,} episodes late"

    def _remedy(self, suspects: Sequence[str]) -> str:
        """The defaults of those suspects that the user gave, preset=auto, or more episodes."""
        remedies = [self._auto()] * self._could_be_auto()
        if given := self._given(suspects):
            settings = self._changed(**dict.fromkeys(given))
            remedies.insert(0, f"the default {' and '.join(given)}: {settings}")
        return f"Try {', or '.join([*remedies, 'more episodes'])}"

    def _given(self, names: Sequence[str]) -> list[str]:
        """Format 1 does not say which parameters were given, so there none counts."""
        left_out = self.described.defaulted or names
        return [name for name in names if name in self.parameters and name not in left_out]

    def _misfit(self, form: str | None) -> str:
        if form == "features":
            return "its features cannot fit this model's values. Try without features="
        remedy = self._auto() if self._could_be_auto() else self._changed(reward_features=form)
        if self.described.algorithm not in _HAVE_PRESETS:
            remedy = self._auto()
        cause = f"its reward model cannot fit, since these rewards need reward_features={form}"
        return f"{cause}. Try {remedy}"

    def _could_be_auto(self) -> bool:
        return self.described.algorithm in _HAVE_PRESETS and self.parameters["preset"] != "auto"

    def _auto(self) -> str:
        """The settings of preset=auto, with the same feedback."""
        name, segments = self.described.algorithm, self.parameters.get("segments", 1)
        settings = {"preset": "auto"} | ({"segments": segments} if segments > 1 else {})
        settings |= {"hold": 0} if self.described.options["evaluate"] < 1 else {}
        return spec_text(name if name in _HAVE_PRESETS else "re-lsvi", settings)

    def _changed(self, **changes: Any) -> str:
        """The user's own settings under the same preset, but for these. None leaves one out."""
        left_out = {"source", *(self.described.defaulted or ())} - {"preset"}
        given = {name: value for name, value in self.parameters.items() if name not in left_out}
        settings = {name: value for name, value in (given | changes).items() if value is not None}
        return spec_text(self.described.algorithm, settings)
