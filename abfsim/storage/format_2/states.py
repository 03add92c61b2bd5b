"""Format 2's states, without what only served its speed. The result is checked on import."""

from typing import Any

import numpy as np

from abfsim_kernels.arrays import Floats
from abfsim_kernels.state import require

from ...archives import Arrays
from ...learners.knowledge import Knowledge

_NEW_DATA, _PENDING = "learner.new_data.", "learner.new_data.rewards.pending."
_TRANSITIONS, _PATHS = "learner.new_data.transitions.", "learner.new_data.paths."
_RENAMED = {
    "learner.dynamics.noise": "learner.ensemble.pair_noise",
    "learner.noise.own.": "learner.noise.part.",
    "learner.selector.own.": "learner.selector.part.",
    "learner.schedule.own.": "learner.schedule.rule.",
}
_DROPPED = (
    *("learner.sweep.", "learner.dynamics.measured_at", "learner.new_data.bound."),
    *("learner.schedule.earliest", "learner.rewards.episodes"),
)
_OF_HOLDING = ("episodes", "plans", "epoch_start", "block_start", "block_end", "keeps_plan")


def convert_state(
    old: Arrays, parameters: dict[str, Any], known: Knowledge, episodes: int
) -> Arrays:
    state = {_renamed(name): a for name, a in old.items() if not name.startswith(_DROPPED)}
    _add_counters(state, parameters, episodes)
    if f"{_PENDING}rows" in state:
        _settle_rows(state)
    if f"{_TRANSITIONS}listed" in state:
        _settle_listed_pairs(state)
    if f"{_PATHS}size" in state:
        _settle_paths(state, known)
    _add_misfits(state, parameters)
    if "learner.block_end" in state and not parameters["hold"]:
        _stop_holding(state, episodes)
    return state


def _renamed(name: str) -> str:
    old = next(filter(name.startswith, _RENAMED), None)
    return name if old is None else _RENAMED[old] + name.removeprefix(old)


def _add_counters(state: Arrays, parameters: dict[str, Any], episodes: int) -> None:
    """The episodes of all finished blocks, and those of them that the epoch has had."""
    epoch_start = episodes
    if "learner.block_end" in state:
        epoch_start, observed = state["learner.epoch_start"].item(), state["learner.episodes"]
        is_over = observed >= state["learner.block_end"]
        episodes = (observed if is_over else state["learner.block_start"]).item()
    if "learner.summed_values" in state or "learner.stream" in state:
        state["learner.clock.episodes"] = np.array([episodes], np.int64)
        state["learner.clock.growth"] = state.pop("learner.growth", np.ones(1))
    if "learner.schedule.epochs" in state and "learner.schedule.age" not in state:
        has_begun = state["learner.schedule.epochs"].item() > 0
        start = max(epoch_start - parameters["warmup"], 0) * has_begun
        state["learner.schedule.start"] = np.array([start], np.int64)
        state["learner.schedule.age"] = np.array([(episodes - epoch_start) * has_begun], np.int64)


def _add_misfits(state: Arrays, parameters: dict[str, Any]) -> None:
    """No ridge regression summed its residuals. Its β's have no floors, which alone read them."""
    if parameters.get("reward_regression") == "adaptive":
        return
    for name in list(state):
        for mark in ("order", "precision", "pending.whitened_gram"):
            if name.endswith(f".{mark}") and ".rewards." in name:
                state[name.removesuffix(mark) + "misfit"] = np.zeros(2)


def _add_to_upper(state: Arrays, name: str, matrices: Floats) -> None:
    """A symmetric matrix for each group is stored as its upper triangle, row after row."""
    rows, columns = np.triu_indices(matrices.shape[1])
    require(state[name].shape == (len(matrices), len(rows)), f"{name} has another shape")
    state[name] = state[name] + matrices[:, rows, columns]


def _grams(left: Any, right: Any, counts: Any) -> Any:
    """Σ left rightᵀ for each group, whose rows stand one group after another."""
    require(len(left) == len(right) == counts.sum(), "it has other rows than it counts")
    splits = np.cumsum(counts)[:-1]
    return np.array(
        [a.T @ b for a, b in zip(np.split(left, splits), np.split(right, splits), strict=True)]
    )


def _settle_rows(state: Arrays) -> None:
    """Whiten the rows and the raw Gram matrix that had been kept since the plan."""
    roots, rows = state["learner.rewards.covariance.root"], state.pop(f"{_PENDING}rows")
    raw, upper = np.zeros(roots.shape), np.triu_indices(roots.shape[1])
    raw[:, upper[0], upper[1]] = raw[:, upper[1], upper[0]] = state.pop(f"{_PENDING}raw_gram")
    waiting = state.pop(f"{_PENDING}waiting")
    whitened = np.einsum("ni,nij->nj", rows, roots[np.repeat(np.arange(len(roots)), waiting)])
    grams = roots.swapaxes(1, 2) @ raw @ roots + _grams(whitened, whitened, waiting)
    _add_to_upper(state, f"{_PENDING}whitened_gram", grams)
    for name in ("whitened_rows", "raw_rows", "earlier_rows", "episodes"):
        del state[_PENDING + name]


def _settle_listed_pairs(state: Arrays) -> None:
    names = ("listed", "features", "whitened", "visits", "blind_visits", "pairs", "norms")
    listed, features, whitened, visits, blind, *_ = [state.pop(_TRANSITIONS + n) for n in names]
    grams = _grams(whitened, whitened * visits[:, None], listed)
    _add_to_upper(state, f"{_TRANSITIONS}whitened_gram", grams)
    mixed = _grams(features, whitened * (visits - blind)[:, None], listed)
    state[f"{_TRANSITIONS}mixed_gram"] = state[f"{_TRANSITIONS}mixed_gram"] + mixed


def _settle_paths(state: Arrays, known: Knowledge) -> None:
    """Add whole episodes that waited as their pairs [H, n]. Their learner is untied."""
    size, pairs, totals = [state.pop(_PATHS + name) for name in ("size", "pairs", "feedback")]
    if size.item() == 0:
        return
    assert known.features is not None
    features = known.features.reshape(-1, known.dim)[pairs]
    rows = np.hstack(list(features))
    whitened = rows @ state["learner.rewards.covariance.root"]
    _add_to_upper(state, f"{_PENDING}whitened_gram", whitened.swapaxes(1, 2) @ whitened)
    moment = (totals - rows @ state["learner.rewards.estimate"].ravel()) @ rows
    state[f"{_NEW_DATA}rewards.moment"] = state[f"{_NEW_DATA}rewards.moment"] + moment
    whitened = features @ state["learner.dynamics.covariance.root"]
    _add_to_upper(state, f"{_TRANSITIONS}whitened_gram", whitened.swapaxes(1, 2) @ whitened)
    names = ("mixed_gram", "arrivals", "arrival_counts", "is_pending")
    mixed, arrivals, counts, is_pending = [state[_TRANSITIONS + name].copy() for name in names]
    mixed += features.swapaxes(1, 2) @ whitened
    # The first column stands for the episode's end.
    places = np.arange(len(pairs) - 1)[:, None], 1 + pairs[1:] // known.actions
    np.add.at(arrivals, places, whitened[:-1])
    np.add.at(counts, places, 1)
    for name, array in zip(names, (mixed, arrivals, counts, is_pending | True), strict=True):
        state[_TRANSITIONS + name] = array


def _stop_holding(state: Arrays, episodes: int) -> None:
    """preset=auto with hold=0 played blocks of one episode, and had merged each one's data."""
    if "tally.each" in state:
        since_plan = episodes - state.pop("tally.plan_start")
        state["tally.totals"] = state.pop("tally.earlier") + state.pop("tally.each") * since_plan
        state["tally.stream"] = np.ones(4, np.uint64)  # every episode is evaluated
    held = (_NEW_DATA, "feedback.", "tally.plans")
    for name in [*(f"learner.{n}" for n in _OF_HOLDING), *(n for n in state if n.startswith(held))]:
        del state[name]
