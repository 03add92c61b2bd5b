"""Format 1's states, which were the kernels' own padded arrays, in the mathematics' shapes.

Every array must have exactly the shape that the release gave it, also those that were caches and
are dropped here. What is kept is checked again when it is imported.
"""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from abfsim_kernels.arrays import Array
from abfsim_kernels.state import require

from ...archives import Arrays
from ...learners.knowledge import Knowledge

_PACK = 8  # the first pack of slots was reserved, and slot 0 stood for the episode's end
_LOGISTIC = ("label-ucbvi", "label-ts", "pr-lsvi")


def convert_state(old: Arrays, name: str, parameters: dict[str, Any], known: Knowledge) -> Arrays:
    """The state of a run or an agent of the algorithm `name`, under format 2's names."""
    converter = _Converter(dict(old), name, parameters, known)
    converter.convert()
    require(not converter.old, f"it has an array {min(converter.old, default='')} too many")
    return converter.new


def _padded(count: int) -> int:
    return -(-count // _PACK) * _PACK


def _columns(members: int) -> int:
    wide, narrow = -(-members // 28) * 28, -(-members // 4) * 4
    return _padded(wide if 3 * wide <= 4 * narrow else narrow)


def _unpacked(array: Array) -> Array:
    """An array [outer, pack, ..., 8] as [outer, item, ...]."""
    return np.moveaxis(array, -1, 2).reshape(len(array), -1, *array.shape[2:-1])


class _Converter:
    """Reads one learner's padded arrays of format 1, and collects them in format 2's shapes."""

    def __init__(self, old: Arrays, name: str, values: dict[str, Any], known: Knowledge) -> None:
        self.old, self.name, self.values, self.known = old, name, values, known
        self.new: Arrays = {}
        self.horizon, self.states, self.actions = known.horizon, known.states, known.actions
        self.groups = 1 if values.get("tied") else known.horizon
        self.dim, self.members = known.dim, values.get("ensemble_size", 1)
        self.capacity = None if name == "pr-lsvi" else known.capacity
        self.slots = _PACK + _padded(self.capacity or self.states)
        self.rows, self.row_count = np.arange(self.dim), _padded(self.dim)
        if known.features is None:
            state, action = np.divmod(self.rows, self.actions)
            self.rows = (state // _PACK * self.actions + action) * _PACK + state % _PACK
            self.row_count = _padded(self.states) * self.actions

    def take(
        self, name: str, *shape: int, dtype: DTypeLike = np.float64, within: range | None = None
    ) -> Array:
        require(name in self.old, f"it lacks the array {name}")
        array = self.old.pop(name)
        require(array.shape == shape, f"{name} has shape {array.shape}, not {shape}")
        require(array.dtype == dtype, f"{name} holds {array.dtype}, not {np.dtype(dtype)}")
        if within is not None:
            is_within = within.start <= array.min() and array.max() < within.stop
            require(is_within, f"{name} holds an index that is out of range")
        return array

    def indices(self, name: str, within: range, *shape: int) -> Array:
        return self.take(name, *shape, dtype=np.int64, within=within)

    def keep(
        self, name: str, *shape: int, dtype: DTypeLike = np.float64, to: str | None = None
    ) -> None:
        self.new[to or name] = self.take(name, *shape, dtype=dtype)

    def convert(self) -> None:
        if "world.stream" in self.old:
            self.run()
        if self.name == "uniform":
            shape = (self.horizon, self.actions, _padded(self.states))
            self.take("learner.policy.probabilities", *shape)
            return
        self.rewards()
        if self.known.features is None:
            self.count_dynamics()
        else:
            self.linear_dynamics()
        values = self.take("learner.forecast.values", self.members)
        chosen = self.indices("learner.forecast.chosen", range(self.members), 1)
        if self.name == "psrl":
            self.keep("learner.stream", 4, dtype=np.uint64)
            self.markov_actions("learner.policy.actions")
        elif self.name == "label-ucbvi":
            histories = sum(self.states * self.dim**step for step in range(self.horizon))
            self.indices("learner.policy.actions", range(self.actions), histories)
        elif self.name == "pr-lsvi":
            self.ensemble("learner.immediate")
            self.ensemble("learner.future")
            self.new["feedback.previous_actions"] = self.markov_actions(
                "feedback.previous.policy.actions"
            )
        else:
            self.new |= {"learner.forecast.values": values, "learner.forecast.chosen": chosen}
            self.ensemble_learner()

    def run(self) -> None:
        self.keep("world.stream", 4, dtype=np.uint64)
        self.keep("world.start", 1, dtype=np.int64)
        self.new["world.visits"] = np.zeros((self.horizon, self.states, self.actions), np.int64)
        self.keep("tally.totals", 8)
        self.keep("tally.stream", 4, dtype=np.uint64)

    def markov_actions(self, name: str) -> Array:
        padded = self.indices(name, range(self.actions), self.horizon, _padded(self.states))
        return padded[:, : self.states]

    def member_weights(self, name: str) -> Array:
        weights = self.take(name, self.horizon, self.row_count, _columns(self.members))
        return weights.transpose(2, 0, 1)[: self.members, :, self.rows]

    def ensemble(self, prefix: str) -> Array:
        """Returns the members' weights."""
        members, columns, size = self.members, _columns(self.members), self.groups * self.dim
        streams = self.take(f"{prefix}.streams", 4, columns, dtype=np.uint64)
        noise = self.take(f"{prefix}.noise", _padded(size) + _PACK, columns)
        self.new[f"{prefix}.streams"] = streams.T[:members]
        self.new[f"{prefix}.noise"] = noise[:size, :members].T.reshape(members, self.groups, -1)
        return self.member_weights(f"{prefix}.weights")

    def ensemble_learner(self) -> None:
        new = self.new
        new["learner.weights.vectors"] = self.ensemble("learner.ensemble")
        played = self.take("learner.played_weights", self.horizon, self.row_count)
        new["learner.played.vectors"] = played[:, self.rows]
        new["learner.summed_values"] = np.zeros(self.members)
        if not self.name.startswith("repo"):
            return
        self.keep("learner.epoch.summed_values", self.members, to="learner.summed_values")
        self.keep("learner.epoch.begun", 1, dtype=np.int64, to="learner.schedule.epochs")
        new["learner.backup.summed.vectors"] = self.member_weights("learner.epoch.summed_weights")
        log_dets = self.take("learner.epoch.first_log_dets", self.groups + 1)
        new["learner.schedule.transition_log_dets"] = log_dets[:-1]
        new["learner.schedule.reward_log_det"] = log_dets[-1:]
        stream = self.take("learner.stream", 4, dtype=np.uint64)
        if self.values.get("selector", "hedge") == "hedge":
            new["learner.selector.stream"] = stream
        warmup = self.values.get("warmup", 0)
        remaining = self.indices("learner.warmup.remaining", range(warmup + 1), 1)
        if warmup:
            new["learner.warmup_remaining"] = remaining

    def root(self, name: str, groups: int, size: int) -> Array:
        length = _padded(size)
        return _unpacked(self.take(name, groups, length // _PACK, length, _PACK))[:, :size, :size]

    def covariance(self, prefix: str, groups: int, size: int, to: str | None = None) -> None:
        self.new[f"{to or prefix}.root"] = self.root(f"{prefix}.root", groups, size)
        self.keep(f"{prefix}.log_det", groups, to=f"{to or prefix}.log_det")

    def estimate(self, prefix: str, *shape: int) -> None:
        size = int(np.prod(shape))
        padded = self.take(f"{prefix}.estimate", _padded(size) + _PACK)
        self.new[f"{prefix}.estimate"] = padded[:size].reshape(shape)

    def rewards(self) -> None:
        prefix, size = "learner.rewards", self.groups * self.dim
        sees_steps = self.name in ("lsvi-ucb", "rlsvi", "ucbvi", "psrl")
        segments = self.horizon if sees_steps else self.values.get("segments", 1)
        if self.name in _LOGISTIC:
            self.logistic(prefix, size + (self.known.can_end and self.name != "pr-lsvi"))
        elif self.values.get("switch_factor", 1) > 1:
            self.regression(f"{prefix}.current", segments)
            self.regression(f"{prefix}.published", segments)
        elif self.known.features is None and segments == self.horizon:
            self.estimate(prefix, self.groups, self.dim)
            precision = self.take(f"{prefix}.precision", size)
            self.new[f"{prefix}.precision"] = precision.reshape(self.groups, self.dim)
            self.keep(f"{prefix}.log_det", 1)
        else:
            self.regression(prefix, segments)

    def regression(self, prefix: str, segments: int) -> None:
        groups = 1 if self.values.get("tied") else segments
        self.estimate(prefix, self.groups, self.dim)
        self.covariance(f"{prefix}.covariance", groups, -(-self.groups // groups) * self.dim)
        self.keep(f"{prefix}.order", self.groups * self.dim, dtype=np.int64)
        self.keep(f"{prefix}.active", groups, dtype=np.int64)

    def logistic(self, prefix: str, size: int) -> None:
        self.estimate(prefix, size)
        self.covariance(f"{prefix}.spread", 1, size, to=f"{prefix}.covariance")
        self.covariance(f"{prefix}.hessian", 1, size)
        room = len(self.old[f"{prefix}.labels"])  # the episodes that were then planned
        used = self.new[f"{prefix}.rows_used"] = self.indices(
            f"{prefix}.rows_used", range(room + 1), 1
        )
        shape = (room, 2 if self.name == "pr-lsvi" else 1, self.horizon)
        within = range(self.states * self.actions + 1)
        pairs = self.take(f"{prefix}.pairs", *shape, dtype=np.int32, within=within)
        labels = self.take(f"{prefix}.labels", room, dtype=np.int8, within=range(2))
        self.new[f"{prefix}.pairs"] = pairs[: used[0]] - np.int32(1)
        self.new[f"{prefix}.outcomes"] = labels[: used[0]]

    def table(self, count: int) -> Arrays:
        """What format 2 may want of the first `count` stored states."""
        prefix, groups, slots = "learner.dynamics.table", self.groups, self.slots
        by_pair, used = (slots // _PACK, self.actions, _PACK), slice(_PACK, _PACK + count)
        barrier = self.take(f"{prefix}.barrier", len(self.known.offered), *by_pair)
        if self.capacity is None:
            is_same = np.array_equal(_unpacked(barrier)[:, used] == 0, self.known.offered)
            require(is_same, "its states offer other actions")
        self.indices(f"{prefix}.reached", range(_PACK + count), groups, slots)
        self.indices(f"{prefix}.reached_count", range(count + 2), groups)
        is_reached = self.take(f"{prefix}.is_reached", groups, slots, dtype=np.bool_)
        return {
            "known": self.take(f"{prefix}.known", groups, slots)[:, used],
            "variance": _unpacked(self.take(f"{prefix}.variance", groups, *by_pair))[:, used],
            "is_reached": np.hstack([is_reached[:, :1], is_reached[:, used]]),
        }

    def count_dynamics(self) -> None:
        prefix, by_pair, width = "learner.dynamics", (self.groups, self.dim), self.states + 1
        lengths = self.indices(f"{prefix}.successor_count", range(width + 1), *by_pair)
        within, is_seen = range(_PACK + self.states), np.arange(width) < lengths[:, :, None]
        slots = self.take(f"{prefix}.successors", *by_pair, width, dtype=np.int32, within=within)
        shape = (self.groups, self.states, self.actions)
        kept = {
            "store.known": self.table(self.states)["known"],
            "visits": self.take(f"{prefix}.visits", *by_pair).reshape(shape),
            "log_det": self.take(f"{prefix}.log_det", self.groups),
            "successor_count": lengths.reshape(shape),
            "successors": np.where(slots[is_seen] == 0, -1, slots[is_seen] - _PACK).astype(
                np.int32
            ),
            "counts": self.take(f"{prefix}.counts", *by_pair, width)[is_seen],
        }
        if not self.values.get("known_model"):
            self.new |= {f"{prefix}.{name}": array for name, array in kept.items()}

    def linear_dynamics(self) -> None:
        prefix, groups, dim = "learner.dynamics", self.groups, self.dim
        room = range(_PACK, _PACK + (self.capacity or self.states) + 1)
        count = int(self.indices(f"{prefix}.next_slot", room, 1)[0]) - _PACK
        kept = {f"store.{name}": array for name, array in self.table(count).items()}
        kept |= self.stored_states(prefix, count)
        self.covariance(f"{prefix}.covariance", groups, dim)
        psi = self.take(f"{prefix}.psi", groups, self.slots // _PACK, _padded(dim), _PACK)
        kept["psi"] = _unpacked(psi)[:, [0, *range(_PACK, _PACK + count)], :dim]
        kept["measured_at"] = self.take(f"{prefix}.measured_at", groups)
        self.take(f"{prefix}.tracks_variance", 1, dtype=np.bool_)
        frozen_root = self.root(f"{prefix}.frozen_root", groups, dim)
        threshold = self.take(f"{prefix}.known_threshold", 1)
        kept["is_frozen"] = threshold != np.inf
        if kept["is_frozen"][0]:
            kept["known_threshold"] = threshold
            kept["frozen_covariance.root"] = frozen_root
            kept["frozen_covariance.log_det"] = np.zeros(groups)  # never read
        self.new |= {f"{prefix}.{name}": array for name, array in kept.items()}

    def stored_states(self, prefix: str, count: int) -> Arrays:
        shape = (self.slots // _PACK, self.actions, self.dim, _PACK)
        features = _unpacked(self.take(f"{prefix}.features", *shape)[None])[0]
        features = features[_PACK : _PACK + count]
        slot_of = self.indices(f"{prefix}.slot_of", range(-1, _PACK + count), self.states)
        counted = {"store.count": np.array([count], np.int64)}
        if not self.known.numbers_states:
            return counted | {"store.features": features}
        states = np.argsort(slot_of, kind="stable")[self.states - count :].astype(np.int64)
        is_whole = np.array_equal(np.sort(slot_of[slot_of != -1]), _PACK + np.arange(count))
        require(is_whole, "its states do not each have a slot of their own")
        assert self.known.features is not None
        is_same = np.allclose(features, self.known.features[states], rtol=1e-9, atol=1e-12)
        require(is_same, "it was learnt with other features")
        return {} if self.capacity is None else counted | {"store.states": states}
