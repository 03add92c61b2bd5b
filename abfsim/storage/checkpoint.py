"""One seed's run so far: its curves, and the state that continues it."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from abfsim_kernels.arrays import Floats, Ints
from abfsim_kernels.state import require

from ..archives import Arrays
from .description import Description
from .documents import Document, read_document, write_document
from .format_1 import origins
from .records import FORMAT, as_record, reading

REMEDY = "Move that file away and repeat the command to run this seed again; the others are intact"
_NOT_IN_EVERY_FORMAT = dict.fromkeys(("plans", "greedy_value", "misfit", "flowed"))
_NOT_IN_EVERY_FORMAT |= {"has_wide_betas": False, "is_cpu_time": False}
_LEARNT = ("visits", "reward_estimate", "greedy_actions")


@dataclass(frozen=True)
class Summary:
    """The plain numbers of a checkpoint, which are stored as JSON."""

    episodes: int  # played so far
    seconds: float
    policy_value: float
    planned_value: float | None  # V̂(x₁) of the last plan, where it can be set against V*
    queries: int | None
    plans: int | None  # format 1 has no count: it planned in every episode
    greedy_value: float | None = None  # of the best policy in a finished learner's own model
    misfit: str | None = None  # "features" if they cannot fit, or the reward_features needed
    flowed: int | None = None  # the episodes that were drawn as flows
    has_wide_betas: bool = False  # whether one that the user gave is surely above its default
    is_cpu_time: bool = False  # or `seconds` has time by the clock, as in formats 1 to 3


@dataclass(frozen=True)
class Checkpoint:
    """One seed's run as far as it has come: its curves, and the state to go on from."""

    summary: Summary
    points: Ints  # the episode counts recorded [T]
    curves: dict[str, Floats]  # each [T]
    policy: Floats  # the last one played [H, distinct states, A]
    learnt: Arrays  # once it has finished, those of `_LEARNT` that apply, on the same states
    state_classes: Ints | None  # each state's index in `policy`, where states were merged
    state: Arrays | None
    version: int = FORMAT  # of the state

    @property
    def episodes(self) -> int:
        return self.summary.episodes

    def without_state(self) -> "Checkpoint":
        return replace(self, state=None)

    def covers(self, points: Ints) -> bool:
        """Whether it has every one of these points that it has passed."""
        return bool(np.isin(points[points <= self.episodes], self.points).all())

    def write(self, path: Path, seed: int) -> None:
        """Into the directory of its experiment, whose name it keeps."""
        header = {"experiment": path.parent.name, "seed": seed, **vars(self.summary)}
        arrays: Arrays = {"episodes": self.points, "policy": self.policy, **self.curves}
        arrays |= self.learnt
        if self.state_classes is not None:
            smallest = np.min_scalar_type(self.policy.shape[1])
            arrays["state_classes"] = self.state_classes.astype(smallest)
        write_document(path, "run", Document(header, arrays, self.state or {}))

    @classmethod
    def read(cls, path: Path, seed: int, described: Description, with_state: bool) -> "Checkpoint":
        with reading(path, REMEDY):
            header, curves, state, version = read_document(path, "run", whole=with_state)
            summary = as_record(Summary, _NOT_IN_EVERY_FORMAT | header)
            if version == 1:
                origins.check(path, seed, summary.episodes, state)
            else:
                experiment, stored_seed = header["experiment"], header["seed"]
                belongs = (experiment, stored_seed) == (path.parent.name, seed)
                require(belongs, f"it holds seed {stored_seed} of {experiment}")
            points, policy = curves.pop("episodes"), curves.pop("policy")
            classes, kept = curves.pop("state_classes", None), state if with_state else None
            learnt = {name: curves.pop(name) for name in _LEARNT if name in curves}
            checkpoint = cls(
                summary, points, curves, policy, learnt, classes, kept or None, version
            )
            checkpoint._check(described)
        return checkpoint

    def _check(self, described: Description) -> None:
        points, classes = self.points, self.state_classes
        horizon, states, actions = described.shape
        is_ascending = points.dtype.kind == "i" and (np.diff(points, prepend=0) > 0).all()
        require(
            is_ascending and points.max(initial=0) <= self.episodes,
            "its episode counts are invalid",
        )
        needed = ["regret", "regret_error"] if described.options["evaluate"] < 1 else ["regret"]
        needed += ["dynamic_regret"] * bool(described.changes and len(points))
        for name in [*needed, *self.curves]:
            _require_floats(name, self.curves[name], len(points))
        if classes is not None:
            require(classes.shape == (states,) and classes.dtype.kind == "u", "bad state_classes")
            states = int(classes.max()) + 1
        _require_floats("policy", self.policy, horizon, states, actions)
        require(np.allclose(self.policy.sum(axis=2), 1), "its policy is no distribution")
        for name, array in self.learnt.items():
            shapes = [self.policy.shape, (1, states, actions), (horizon, states)]
            require(array.shape in shapes, f"its {name} has another shape than its policy")


def _require_floats(name: str, array: Floats, *shape: int) -> None:
    require((array.shape, array.dtype) == (shape, float), f"its {name} is not {shape} floats")
