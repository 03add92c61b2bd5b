"""A flow's counts, with exactly the law of separate episodes."""

from ..arrays import Bits, zeros
from ..exchange.flow import NOWHERE
from ..jit.parts import Part
from ..simd.copying import copy_array, fill_array
from ..simd.counts import Subset, binomial
from ..simd.layout import unsigned
from .flow_graph import FlowGraph


class FlowCounts(Part):
    """Draws how many episodes take each edge of a flow's graph.

    Episodes that meet at a node have the same future, whatever their past. So one multinomial draw
    divides them all, and the time depends on the graph and not on their number.
    """

    def __init__(self, graph: FlowGraph) -> None:
        self.graph, self.flow = graph, graph.flow
        nodes = len(self.flow.visits)
        self.arriving, self.paths = zeros(nodes), zeros(nodes)  # scratch
        self.whole, self.subset = zeros(len(self.flow.counts)), Subset(graph.widest)

    def clear(self) -> None:
        fill_array(self.flow.visits[: self.flow.node_count()], 0.0)
        fill_array(self.flow.counts[: self.flow.edge_count()], 0.0)

    def expect(self, episodes: float) -> float:
        """Set the counts to their means, and return how many trajectories such a block would have.

        That is the number of paths along edges whose mean is at least one episode.
        """
        flow, paths, ended = self.flow, self.paths, 0.0
        fill_array(flow.visits[: flow.node_count()], 0.0)
        fill_array(paths[: flow.node_count()], 0.0)
        flow.visits[0], paths[0] = episodes, 1.0
        for node in range(flow.node_count()):
            visits = flow.visits[node] if flow.visits[node] > 1e-100 else 0.0
            flow.visits[node], leading = visits, min(paths[node], 1e100)
            for edge in flow.edges(node):
                count = flow.counts[edge] = visits * self.graph.probabilities[edge]
                target, taken = flow.targets[edge], leading * (count >= 1.0)
                if target == NOWHERE:
                    ended += taken
                else:
                    flow.visits[target] += count
                    paths[target] += taken
        return ended

    def add(self, stream: Bits, episodes: int) -> None:
        """Send this many more episodes through. All that reach a node are divided together."""
        flow, graph = self.flow, self.graph
        fill_array(self.arriving[: flow.node_count()], 0.0)
        self.arriving[0] = episodes
        for node in range(flow.node_count()):
            left = int(self.arriving[node])
            flow.visits[node] += left
            for edge in flow.edges(node):
                if left == 0:
                    break
                count = binomial(stream, left, graph.probabilities[edge], graph.later[edge])
                flow.counts[edge] += count
                left -= count
                if flow.targets[edge] != NOWHERE:
                    self.arriving[unsigned(flow.targets[edge])] += count

    def halve(self, stream: Bits) -> None:
        """Keep the first half of the episodes, which at each node are a random subset."""
        flow, subset, edges = self.flow, self.subset, self.flow.edge_count()
        copy_array(flow.counts[:edges], self.whole)
        fill_array(flow.visits[1 : flow.node_count()], 0.0)
        flow.visits[0] /= 2
        for node in range(flow.node_count()):
            first, size = flow.edge_starts[node], len(flow.edges(node))
            for place in range(size):
                subset.sizes[place] = flow.counts[first + place]
            subset.choose(stream, int(flow.visits[node]), size)
            for place in range(size):
                self._set(first + place, subset.counts[place])

    def undo_halving(self) -> None:
        """Go back to the counts as they were before the last `halve`."""
        flow = self.flow
        fill_array(flow.visits[1 : flow.node_count()], 0.0)
        flow.visits[0] *= 2
        for edge in range(flow.edge_count()):
            self._set(edge, self.whole[edge])

    def _set(self, edge: int, count: float) -> None:
        self.flow.counts[edge] = count
        if self.flow.targets[edge] != NOWHERE:
            self.flow.visits[self.flow.targets[edge]] += count
