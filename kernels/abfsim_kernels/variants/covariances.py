"""Reading one step's d×d part of an inverse Gram matrix, however an estimator keeps it."""

from ..arrays import Floats, Ints, integers, zeros
from ..estimators.count_dynamics import NONE, CountDynamics
from ..estimators.covariance import Covariance
from ..estimators.linear_dynamics import LinearDynamics
from ..estimators.outcome_dynamics import PAIR, OutcomeDynamics
from ..estimators.protocols import Dynamics
from ..estimators.rewards import Means, Regression, Rewards
from ..jit.parts import Part
from ..simd.copying import fill_array
from ..simd.elementary import dot
from ..simd.lanes import fma, full_pack
from ..simd.layout import PACK, pack_of, pack_start, packed, padded, place_of, unsigned
from ..simd.memory import load, store


class RegressionCovariances(Part):
    """Reads RRᵀ. `order` has the coordinate at each position of a group, as in `Regression`."""

    def __init__(self, covariance: Covariance, dim: int, order: Ints, group_starts: Ints) -> None:
        self.covariance, self.dim = covariance, dim
        self.order, self.group_starts = order, group_starts
        self.positions, self.rows = integers(dim), zeros(dim, padded(covariance.size))  # scratch

    def write(self, step: int, out: Floats) -> None:
        """out [d, d] ← that step's rows and columns of Λ⁻¹."""
        first, group = step * self.dim, 0
        while self.group_starts[group + 1] <= first:
            group += 1
        order = self.order[self.group_starts[group] : self.group_starts[group + 1]]
        begin, stop = len(order), padded(len(order))  # R's rows are 0 before `begin`
        for position in range(len(order)):
            if first <= order[position] < first + self.dim:
                self.positions[order[position] - first] = position
                begin = min(begin, pack_start(position))
        for i in range(self.dim):
            _, pack, _, place = packed(group, self.positions[i], 0)
            row, column = self.rows[i, begin:stop], self.covariance.root[group, pack, begin:stop]
            for j in range(unsigned(len(row))):
                row[j] = column[j, place]
        for i in range(self.dim):
            for k in range(i + 1):
                out[i, k] = out[k, i] = dot(self.rows[i, begin:stop], self.rows[k, begin:])


class StepCovariances(Part):
    """Reads a `Covariance` in which each group is one step, with its coordinates in order."""

    def __init__(self, covariance: Covariance) -> None:
        self.covariance, self.row = covariance, zeros(padded(covariance.size))

    def write(self, step: int, out: Floats) -> None:
        """out [d, d] ← Λ_h⁻¹."""
        root, dim = self.covariance.root[step], self.covariance.size
        for i in range(dim):
            for first in range(0, i + 1, PACK):
                products = full_pack(0.0)
                for j in range(i, dim):
                    entry = root[unsigned(pack_of(i)), unsigned(j), place_of(i)]
                    products = fma(load(root, (pack_of(first), j, 0)), entry, products)
                store(self.row, (first,), products)
            for k in range(unsigned(i + 1)):
                out[unsigned(i), k] = out[k, unsigned(i)] = self.row[k]


class DiagonalCovariances(Part):
    """Reads a diagonal Λ⁻¹, where Λ is `counts` [G, d] + `ridge`."""

    def __init__(self, dim: int, counts: Floats, ridge: float) -> None:
        self.dim, self.counts, self.ridge = dim, counts, ridge

    def write(self, step: int, out: Floats) -> None:
        fill_array(out, 0.0)
        for i in range(self.dim):
            out[i, i] = 1.0 / (self.counts.flat[step * self.dim + i] + self.ridge)


class OutcomeCovariances(Part):
    """Where θ's columns are not the pairs: the diagonal of 1 / (λ_p + the column's visits)."""

    def __init__(self, dynamics: OutcomeDynamics) -> None:
        self.dynamics = dynamics

    def write(self, step: int, out: Floats) -> None:
        dynamics = self.dynamics
        fill_array(out, 0.0)
        for pair in range(dynamics.pairs):
            for entry in dynamics.entries(step, pair):
                for column in dynamics.reward_columns(step, pair, dynamics.successors[step, entry]):
                    if column != NONE:
                        out[column, column] += dynamics.counts[step, entry]
        for column in range(dynamics.dim):
            out[column, column] = 1.0 / (out[column, column] + dynamics.ridge)


def reward_covariances(rewards: Rewards) -> RegressionCovariances | DiagonalCovariances:
    if isinstance(rewards, Means):
        return DiagonalCovariances(rewards.dim, rewards.precision, 0.0)
    assert isinstance(rewards, Regression)
    return RegressionCovariances(
        rewards.covariance, rewards.dim, rewards.order, rewards.group_starts
    )


def transition_covariances(
    dynamics: Dynamics,
) -> OutcomeCovariances | DiagonalCovariances | StepCovariances:
    if isinstance(dynamics, OutcomeDynamics) and dynamics.form != PAIR:
        return OutcomeCovariances(dynamics)
    if isinstance(dynamics, CountDynamics):
        return DiagonalCovariances(dynamics.dim, dynamics.visits, dynamics.ridge)
    assert isinstance(dynamics, LinearDynamics)
    return StepCovariances(dynamics.covariance)
