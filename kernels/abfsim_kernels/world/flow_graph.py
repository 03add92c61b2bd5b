"""The graph of a policy on the true model, with each edge's probability and reward."""

from ..arrays import Floats, full, zeros
from ..exchange.episode import UNKNOWN
from ..exchange.flow import MIXED_ROWS, NOWHERE, PAIRS, STATES, Flow
from ..exchange.policies import Policy
from ..jit.parts import Part
from ..simd.layout import padded
from .branches import Branches
from .world import BERNOULLI, GAUSSIAN, World


class Mixture(Part):
    """P_h(·|x, a) = Σ_j weights[h, x·A + a, j] · rows[h, j], for steps with three layers."""

    def __init__(self, weights: Floats, rows: Floats) -> None:
        self.weights, self.rows = weights, rows


class FlowGraph(Part):
    """Builds a `Flow`'s graph for a policy, and keeps what the learner must not see of it.

    Attributes
    ----------
    probabilities : array [edges], the chance that an episode at an edge's node takes it
    means, variances : array [edges], of the edge's reward in the learner's units, (r − low) / span
    """

    def __init__(
        self, flow: Flow, branches: Branches, mixture: Mixture, scale: tuple[float, float]
    ) -> None:
        self.flow, self.branches, self.mixture = flow, branches, mixture
        _, self.states, self.actions = branches.gaps.shape
        self.low, self.span = scale
        edges, labels = len(flow.counts), max(self.states, mixture.rows.shape[1])
        self.probabilities = zeros(edges)
        self.later = zeros(edges)  # the probability of the node's edges after this one
        self.means, self.variances = zeros(edges), zeros(edges)  # of the reward
        self.widest = max(padded(labels), branches.most_outcomes, self.actions)  # a node's edges
        self.masses = zeros(self.widest)  # scratch
        self.node_of = full(0, labels)  # scratch: a label's node, if it has one in the next layer
        self.sizes = full(0, 2)  # of the nodes and the edges so far

    def lay_out(self, world: World, policy: Policy) -> bool:
        """Make a node for all that the policy can reach, and return whether there was room."""
        flow, sizes = self.flow, self.sizes
        sizes[0], sizes[1] = 1, 0
        for layer in range(len(flow.layer_starts) - 1):
            flow.layer_starts[layer + 1] = sizes[0]
            step, kind = divmod(layer - 1, flow.kinds)
            for node in flow.nodes(layer):
                if sizes[1] + self.widest > len(flow.counts):
                    return False
                flow.edge_starts[node], label = sizes[1], flow.labels[node]
                if layer == 0:
                    for place in range(len(world.start_states)):
                        self._add_edge(layer, world.start_states[place], world.start_masses[place])
                elif kind == STATES:
                    self._add_actions(policy, step, label)
                elif kind == PAIRS:
                    self._add_outcomes(world, step, label)
                else:
                    self._add_row(layer, self.mixture.rows[step, label])
                flow.edge_starts[node + 1], later = sizes[1], 0.0
                for edge in range(sizes[1] - 1, flow.edge_starts[node] - 1, -1):
                    self.later[edge], later = later, later + self.probabilities[edge]
        return True

    def _add_actions(self, policy: Policy, step: int, state: int) -> None:
        first, stop = policy.support(step, state, 0)
        for action in range(first, stop):
            probability = policy.probability(step, state, action)
            if probability > 0.0:
                self._append(self._new_node(state * self.actions + action), action, probability)

    def _add_outcomes(self, world: World, step: int, pair: int) -> None:
        """Add a pair's edges, which lead to next states or to rows of ψ, and carry its reward."""
        flow, branches, first = self.flow, self.branches, self.sizes[1]
        layer, (state, action) = flow.layer(step, PAIRS), divmod(pair, self.actions)
        if step == flow.horizon - 1 and not flow.shows_last:
            self._append(NOWHERE, UNKNOWN, 1.0)
        elif flow.kinds > MIXED_ROWS:
            self._add_row(layer, self.mixture.weights[step, pair])
        else:
            for place in range(branches.write_masses(step, state, action, self.masses)):
                if self.masses[place] > 0.0:
                    arrival, reward = branches.outcome(step, state, action, place)
                    if self.sizes[1] == first or flow.arrivals[self.sizes[1] - 1] != arrival:
                        self._add_edge(layer, arrival, 0.0)
                    self._join(world, self.masses[place], reward)
            return
        for edge in range(first, self.sizes[1]):
            self.means[edge], self.variances[edge] = self._moments(
                world, branches.mean_reward(step, state, action)
            )

    def _moments(self, world: World, reward: float) -> tuple[float, float]:
        """The mean and the variance of a noisy reward, in the learner's units."""
        variance = (world.noise_scale / self.span) ** 2 if world.noise == GAUSSIAN else 0.0
        if world.noise == BERNOULLI:
            variance = max(reward * (1.0 - reward), 0.0) / self.span**2
        return (reward - self.low) / self.span, variance

    def _join(self, world: World, mass: float, reward: float) -> None:
        """Add an outcome to the last edge. Rewards that share an arrival are one noisy reward."""
        edge, (mean, variance) = self.sizes[1] - 1, self._moments(world, reward)
        self.probabilities[edge] += mass
        share, distance = mass / self.probabilities[edge], mean - self.means[edge]
        self.means[edge] += share * distance
        spread = variance + (1.0 - share) * distance * distance
        self.variances[edge] += share * (spread - self.variances[edge])

    def _add_row(self, layer: int, masses: Floats) -> None:
        for label in range(len(masses)):
            if masses[label] > 0.0:
                self._add_edge(layer, label, masses[label])

    def _add_edge(self, layer: int, label: int, probability: float) -> None:
        """To the node with this label in the next layer, which is made if it is new."""
        flow, target = self.flow, NOWHERE
        if label >= 0 and layer < len(flow.layer_starts) - 2:
            target = self.node_of[label]
            is_in_layer = flow.layer_starts[layer + 1] <= target < self.sizes[0]
            if not (is_in_layer and flow.labels[target] == label):
                target = self.node_of[label] = self._new_node(label)
        self._append(target, label, probability)

    def _new_node(self, label: int) -> int:
        self.flow.labels[self.sizes[0]] = label
        self.sizes[0] += 1
        return self.sizes[0] - 1

    def _append(self, target: int, arrival: int, probability: float) -> None:
        edge = self.sizes[1]
        self.flow.targets[edge], self.flow.arrivals[edge] = target, arrival
        self.probabilities[edge], self.means[edge], self.variances[edge] = probability, 0.0, 0.0
        self.sizes[1] += 1
