"""Drawing a flow's totals, given its counts.

An edge needs the sum of the totals of the episodes that took it. The mean of that sum follows from
the counts. Its noise is Σ_τ σ(τ) ε_τ 1{τ takes the edge}, for a standard normal ε_τ of each episode
τ. The edges share episodes, so their noises are correlated, and must be drawn together.

The variance σ²(τ) of a total is a sum over its steps. Weighting the trajectories by it therefore
gives a Markov chain in two phases, *before* and *after* the step whose variance is counted. The
noise runs down that chain as a signed amount. Each node shares out what it receives, and adds
fluctuations that sum to 0. So what enters a node also leaves it, and Σ φv has no noise in a
direction that no trajectory has.
"""

import math

from ..arrays import Bits, zeros
from ..exchange.episode import segment_starts
from ..exchange.flow import NOWHERE, STATES
from ..jit.parts import Part
from ..simd.streams import gamma
from .flow_graph import FlowGraph

# For a node: the mean and the variance that an episode has still to come in its segment.
_TO_COME, _VARIANCE_TO_COME = range(2)
# Summed over its episodes: the mean and the variance so far, and the noise of each phase.
_SO_FAR, _VARIANCE_SO_FAR, _BEFORE, _AFTER = range(2, 6)


class FlowRewards(Part):
    """Fills in a flow's `totals` [edges] and its Σ v², in two passes over each segment's nodes."""

    def __init__(self, graph: FlowGraph, segments: int) -> None:
        self.graph, self.flow = graph, graph.flow
        self.segment_starts = segment_starts(self.flow.horizon, segments)
        self.sums = zeros(len(self.flow.visits) + 1, 6)  # the last row is for leaving the segment
        self.draws = zeros(graph.widest, 3)  # scratch

    def draw(self, stream: Bits) -> None:
        """Draw every edge's `totals` and the flow's Σ v², for the counts that it now has."""
        flow = self.flow
        flow.squares[0] = flow.rows[0] = 0.0
        for segment in range(len(self.segment_starts) - 1):
            layer = flow.layer(self.segment_starts[segment], STATES)
            stop = flow.layer_starts[flow.layer(self.segment_starts[segment + 1], STATES)]
            self._look_forward(range(flow.layer_starts[layer], stop))
            rows = variance = 0.0
            for node in flow.nodes(layer):
                weight = flow.visits[node] * self.sums[node, _VARIANCE_TO_COME]
                self.sums[node, _BEFORE] = self._fluctuation(weight)
                rows, variance = rows + flow.visits[node], variance + weight
            for node in range(flow.layer_starts[layer], stop):
                self._share_out(node, stop)
            flow.rows[0] += rows
            if variance > 0.0:  # Σ ε² is χ², as it is exactly under Gaussian noise
                flow.squares[0] += variance * gamma(stream, rows / 2) / (rows / 2)

    def _target(self, edge: int, stop: int) -> int:
        target = self.flow.targets[edge]
        return target if NOWHERE < target < stop else len(self.sums) - 1

    def _look_forward(self, nodes: range) -> None:
        """Work out, from the last node back, the mean and the variance that are still to come."""
        flow, graph, sums = self.flow, self.graph, self.sums
        for node in range(nodes.stop - 1, nodes.start - 1, -1):
            mean = variance = 0.0
            for edge in flow.edges(node):
                target, count = self._target(edge, nodes.stop), flow.counts[edge]
                mean += count * (graph.means[edge] + sums[target, _TO_COME])
                variance += count * (graph.variances[edge] + sums[target, _VARIANCE_TO_COME])
            visits = max(flow.visits[node], 1.0)
            sums[node, _TO_COME], sums[node, _VARIANCE_TO_COME] = mean / visits, variance / visits
            for place in range(_SO_FAR, _AFTER + 1):
                sums[node, place] = 0.0

    def _fluctuation(self, variance: float) -> float:
        return math.sqrt(variance) * self.flow.normals.draw() if variance > 0.0 else 0.0

    def _share_out(self, node: int, stop: int) -> None:
        """Pass a node's mean and noise on to its edges, and write their totals."""
        flow, graph, sums, draws = self.flow, self.graph, self.sums, self.draws
        first, visits = flow.edge_starts[node], max(flow.visits[node], 1.0)
        so_far, variance_so_far = (
            sums[node, _SO_FAR] / visits,
            sums[node, _VARIANCE_SO_FAR] / visits,
        )
        before, after = sums[node, _BEFORE], sums[node, _AFTER]
        for edge in flow.edges(node):
            count, to_come = flow.counts[edge], sums[self._target(edge, stop), _VARIANCE_TO_COME]
            stays = draws[edge - first, 0] = self._fluctuation(count * to_come)
            turns = draws[edge - first, 1] = self._fluctuation(count * graph.variances[edge])
            turned = draws[edge - first, 2] = self._fluctuation(count * variance_so_far)
            before, after = before - stays - turns, after - turned
        # What is left is shared in proportion to each edge's weight.
        weight, squares = visits * sums[node, _VARIANCE_TO_COME], 0.0
        before, after = before / weight if weight > 0.0 else 0.0, after / visits
        for edge in flow.edges(node):
            count, target = flow.counts[edge], self._target(edge, stop)
            mean, variance = graph.means[edge], graph.variances[edge]
            stays = draws[edge - first, 0] + before * count * sums[target, _VARIANCE_TO_COME]
            turned = draws[edge - first, 1] + draws[edge - first, 2]
            turned += count * (before * variance + after)
            expected = count * (so_far + mean + sums[target, _TO_COME])
            flow.totals[edge] = expected + stays + turned
            squares += mean * (expected + 2.0 * (stays + turned))
            sums[target, _SO_FAR] += count * (so_far + mean)
            sums[target, _VARIANCE_SO_FAR] += count * (variance_so_far + variance)
            sums[target, _BEFORE] += stays
            sums[target, _AFTER] += turned
        flow.squares[0] += squares
