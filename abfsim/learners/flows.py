"""Where a held run may draw its long blocks as flows, and from which length that pays."""

from typing import Any

import numpy as np

from abfsim_kernels.arrays import Floats
from abfsim_kernels.exchange.flow import Flow
from abfsim_kernels.held.flow_grams import DenseFlowGram, MixedFlowGram, OneHotFlowGram
from abfsim_kernels.held.flow_rewards import AdaptiveFlows, MeansFlows, RegressionFlows
from abfsim_kernels.held.flow_transitions import CountFlows, LinearFlows
from abfsim_kernels.held.learner import FlowData
from abfsim_kernels.held.rewards import HeldAdaptive, HeldMeans
from abfsim_kernels.world.flow_graph import FlowGraph, Mixture
from abfsim_kernels.world.splitting import Splitter

from .. import memory
from ..models.linear import LinearModel
from ..models.model import Model
from .knowledge import FlowShape, Knowledge
from .parameters import Parameters

_MOST_EDGES = 2**22
_STATES_PER_MIXED_ROW = 4  # from which it pays to pass through the rows of ψ
_LINEAR_ENOUGH = 1e-6  # of the rewards' range, as in files' digits
_CONTAINS = {"additive": ("pair", "next-state", "additive")}


def obstacle(model: Model, known: Knowledge, parameters: Parameters, given: bool) -> str | None:
    """Why flows cannot serve a run. `given` says that the features are the user's.

    A flow's Σ φφᵀ is only a mean. That changes no estimate if the mean total is linear in φ.
    """
    form = parameters.reward_features
    if form != "outcome" and not set(_CONTAINS.get(form, [form])) & set(model.reward_forms):
        return f"reward_features={form} does not fit its rewards"
    if given and known.features is not None and (model.changes or not _fit_rewards(model, known)):
        return "its features do not fit the rewards"
    if _edges(model, _mixes_rows(model, known), actions=1) > _MOST_EDGES:
        return f"a policy has over {_MOST_EDGES:,} transitions"
    return None


def _fit_rewards(model: Model, known: Knowledge) -> bool:
    assert known.features is not None
    for step in range(1 if model.stationary else model.horizon):
        offered = model.offered_at(step)
        rows, rewards = known.features[offered], known.scale.to_learner(model.mean_rewards(step), 1)
        fitted = rows @ np.linalg.lstsq(rows, rewards[offered], rcond=None)[0]
        if np.abs(fitted - rewards[offered]).max() > _LINEAR_ENOUGH:
            return False
    return True


def _mixes_rows(model: Model, known: Knowledge) -> bool:
    if not isinstance(model, LinearModel) or known.features is None:
        return False
    is_large = model.states > _STATES_PER_MIXED_ROW * model.dim
    return is_large and model.features.min() >= 0 and model.psi.min() >= 0


def _edges(model: Model, mixes_rows: bool, actions: int) -> int:
    """The most that a policy with so many actions in each state can have."""
    pairs = model.states * actions
    outcomes = (pairs + model.states) * model.dim if mixes_rows else pairs * model.states
    if model.branching is not None:
        by_state = model.branching.reshape(-1, model.states, model.actions)
        outcomes = int(np.sort(by_state)[..., -actions:].sum(axis=(1, 2)).max())
    return model.states + model.horizon * (pairs + outcomes)


def flow_shape(model: Model, known: Knowledge, is_stochastic: bool) -> FlowShape:
    mixes_rows, actions = _mixes_rows(model, known), model.actions if is_stochastic else 1
    mixed_rows, pairs = model.dim * mixes_rows, model.states * actions
    widest_node = model.states + model.actions + mixed_rows + 8
    widest_node += 0 if model.branching is None else int(model.branching.max())
    return FlowShape(
        mixed_rows,
        widest=max(pairs, mixed_rows),
        nodes=1 + model.horizon * (model.states + pairs + mixed_rows),
        edges=min(_edges(model, mixes_rows, actions), _MOST_EDGES) + widest_node,
    )


def episode_nanoseconds(known: Knowledge, parameters: Parameters) -> float:
    """Roughly what rolling out and summing one episode of a block takes."""
    horizon, size = known.horizon, _regression_size(known, parameters)
    if known.features is None:
        return 15 * horizon + horizon**2 / parameters.segments + size / 4
    return 2.5 * horizon + size * (size if parameters.segments > 1 else horizon) / 40


def _regression_size(known: Knowledge, parameters: Parameters) -> int:
    """The coordinates of one group."""
    if known.features is None and parameters.segments == known.horizon:
        return known.states
    dim = known.dim
    if known.features is None:
        dim = known.reward_columns(parameters.reward_features, parameters.tied)
    return dim if parameters.tied else dim * -(-known.horizon // parameters.segments)


def flow_cost(model: Model, known: Knowledge, parameters: Parameters) -> int:
    """The single episodes that take about as long as a flow. No clock may decide that."""
    assert known.flows
    size, edges = _regression_size(known, parameters), _edges(model, known.flows.mixed_rows > 0, 1)
    groups = 1 if parameters.tied else parameters.segments
    nanoseconds = (
        4000 + edges * (90 + size / 16 * (not known.flows.mixed_rows)) + groups * size**3 / 20
    )
    return int(nanoseconds / episode_nanoseconds(known, parameters))


def flow_graph(
    model: Model, shape: FlowShape, splitter: Splitter, scale: tuple[float, float]
) -> FlowGraph:
    memory.require(64 * shape.edges, f"a flow on {model.name}", "Use blocks=exact.")
    weights: Floats = np.zeros((0, 0, 0))
    rows = weights
    if shape.mixed_rows:
        assert isinstance(model, LinearModel)
        weights, rows = model.mixture
    kinds = 2 + bool(shape.mixed_rows)
    flow = Flow(model.horizon, kinds, shape.nodes, shape.edges, splitter.draws_last_step)
    return FlowGraph(flow, splitter.branches, Mixture(weights, rows), scale)


def flow_data(rewards: Any, transitions: Any, shape: FlowShape, hold: float) -> FlowData:
    """What adds a flow to these two held estimators."""
    if isinstance(rewards, HeldMeans):
        return FlowData(MeansFlows(rewards, hold), CountFlows(transitions, hold))
    kind: Any = AdaptiveFlows if isinstance(rewards, HeldAdaptive) else RegressionFlows
    if rewards.rows.is_sparse:
        gram = OneHotFlowGram(rewards.rows, shape.widest, shape.edges)
        return FlowData(kind(rewards, gram, hold), CountFlows(transitions, hold))
    by_features = LinearFlows(transitions, shape.widest, shape.mixed_rows)
    dense = (
        MixedFlowGram(rewards.rows, shape.widest, shape.mixed_rows)
        if shape.mixed_rows
        else DenseFlowGram(rewards.rows, shape.widest)
    )
    return FlowData(kind(rewards, dense, hold), by_features)
