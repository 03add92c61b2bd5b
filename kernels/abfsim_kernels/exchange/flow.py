"""A long block of episodes as a flow: how many took each edge of one policy's graph.

The nodes stand in layers: a root, and then each step's states and pairs. A linear model may add a
third layer, of the rows of ψ that its pairs mix. An edge leads to the next layer, or ends there.
Given the counts, the episodes that arrive at a node are matched at random with those that leave.
"""

import numpy as np

from ..arrays import Floats, integers, zeros
from ..jit.parts import Part
from ..simd.copying import fill_array
from ..simd.normals import Normals
from ..simd.streams import RandomWords
from .batch import Batch

STATES, PAIRS, MIXED_ROWS = range(3)
NOWHERE = -1
"""The target of an edge after which its episodes take no step."""


class Flow(Part):
    """The graph of one policy, with the number of a block's episodes on each edge.

    Nodes are numbered layer after layer, and edges by the node that they leave. The counts are
    floats, which hold 10¹⁵ exactly and can hold a mean too.

    Attributes
    ----------
    layer_starts : array [layers + 1], the first node of each layer
    labels, visits : array [nodes], what a node stands for, and the episodes that pass through it
    edge_starts : array [nodes + 1], the first edge of each node
    targets, counts : array [edges], where an edge leads, and the episodes that take it
    totals : array [edges], Σ v over those episodes, where v is the total of the edge's segment
    """

    def __init__(self, horizon: int, kinds: int, nodes: int, edges: int, shows_last: bool) -> None:
        self.horizon, self.kinds = horizon, kinds  # of node, each with a layer in every step
        self.shows_last = shows_last  # whether step H has next states
        self.layer_starts = integers(horizon * kinds + 2)
        self.labels, self.visits = integers(nodes), zeros(nodes)  # a state, x·A + a or a row of ψ
        self.edge_starts = integers(nodes + 1)
        self.targets, self.counts = zeros(edges, dtype=np.int32), zeros(edges)
        self.arrivals = zeros(edges, dtype=np.int32)  # the target's label, or how an episode ends
        self.totals = zeros(edges)
        self.squares, self.rows = zeros(1), zeros(1)  # Σ v² and their number, over all segments
        self.words = RandomWords(np.random.SeedSequence(0), 0)  # seeded anew for each flow
        self.normals = Normals(self.words)

    def layer(self, step: int, kind: int) -> int:
        """The layer that holds a step's nodes of one kind. Layer 0 is the root."""
        return 1 + step * self.kinds + kind

    def nodes(self, layer: int) -> range:
        return range(self.layer_starts[layer], self.layer_starts[layer + 1])

    def pairs(self, step: int) -> range:
        return self.nodes(self.layer(step, PAIRS))

    def edges(self, node: int) -> range:
        return range(self.edge_starts[node], self.edge_starts[node + 1])

    def node_count(self) -> int:
        return self.layer_starts[-1]

    def edge_count(self) -> int:
        return self.edge_starts[self.layer_starts[-1]]

    def write_mixing(self, step: int, out: Floats) -> None:
        """How many episodes went from each of a step's pairs to each of its rows of ψ."""
        pairs = self.pairs(step)
        fill_array(out[: len(pairs)], 0.0)
        for node in pairs:
            for edge in self.edges(node):
                if self.targets[edge] != NOWHERE:
                    out[node - pairs.start, self.targets[edge] - pairs.stop] = self.counts[edge]

    def total_through(self, node: int) -> float:
        """The summed feedback of the episodes that pass through a node."""
        summed = 0.0
        for edge in self.edges(node):
            summed += self.totals[edge]
        return summed


class BatchOrFlow(Part):
    """What a turn shows to a learner that takes both."""

    def __init__(self, batch: Batch, flow: Flow) -> None:
        self.batch, self.flow = batch, flow
        self.flowing = integers(1)  # the flow's episodes, or 0 for a batch
