"""Reading one step's d×d block of an inverse Gram matrix, however an estimator keeps it."""

from typing import Any

from ..arrays import Floats, Ints, integers, zeros
from ..estimators.count_dynamics import CountDynamics
from ..estimators.covariance import Covariance
from ..estimators.rewards import Means
from ..jit.parts import Part
from ..simd.copying import fill_array
from ..simd.elementary import dot
from ..simd.lanes import fma, full_block
from ..simd.layout import BLOCK, block_of, block_start, blocked, padded, place_of, unsigned
from ..simd.memory import load, store


class RootBlocks(Part):
    """Of RRᵀ. `order` has the coordinate at each position of each group, as in `Regression`."""

    def __init__(self, covariance: Covariance, dim: int, order: Ints, group_starts: Ints) -> None:
        self.covariance, self.dim = covariance, dim
        self.order, self.group_starts = order, group_starts
        self.positions, self.rows = integers(dim), zeros(dim, padded(covariance.size))  # scratch

    def write(self, step: int, out: Floats) -> None:
        first, group = step * self.dim, 0
        while self.group_starts[group + 1] <= first:
            group += 1
        order = self.order[self.group_starts[group] : self.group_starts[group + 1]]
        begin, stop = len(order), padded(len(order))  # R's rows are 0 before `begin`
        for position in range(len(order)):
            if first <= order[position] < first + self.dim:
                self.positions[order[position] - first] = position
                begin = min(begin, block_start(position))
        for i in range(self.dim):
            _, block, _, place = blocked(group, self.positions[i], 0)
            row, own = self.rows[i, begin:stop], self.covariance.root[group, block, begin:stop]
            for j in range(unsigned(len(row))):
                row[j] = own[j, place]
        for i in range(self.dim):
            for k in range(i + 1):
                out[i, k] = out[k, i] = dot(self.rows[i, begin:stop], self.rows[k, begin:])


class StepBlocks(Part):
    """Where each group is one step's block, with its coordinates in their order."""

    def __init__(self, covariance: Covariance) -> None:
        self.covariance, self.row = covariance, zeros(padded(covariance.size))

    def write(self, step: int, out: Floats) -> None:
        root, dim = self.covariance.root[step], self.covariance.size
        for i in range(dim):
            for first in range(0, i + 1, BLOCK):
                products = full_block(0.0)
                for j in range(i, dim):
                    own = root[unsigned(block_of(i)), unsigned(j), place_of(i)]
                    products = fma(load(root, (block_of(first), j, 0)), own, products)
                store(self.row, (first,), products)
            for k in range(unsigned(i + 1)):
                out[unsigned(i), k] = out[k, unsigned(i)] = self.row[k]


class DiagonalBlocks(Part):
    def __init__(self, dim: int, counts: Floats, ridge: float) -> None:
        self.dim, self.counts, self.ridge = dim, counts, ridge

    def write(self, step: int, out: Floats) -> None:
        fill_array(out, 0.0)
        for i in range(self.dim):
            out[i, i] = 1.0 / (self.counts.flat[step * self.dim + i] + self.ridge)


def reward_blocks(rewards: Any) -> RootBlocks | DiagonalBlocks:
    if isinstance(rewards, Means):
        return DiagonalBlocks(rewards.dim, rewards.precision, 0.0)
    return RootBlocks(rewards.covariance, rewards.dim, rewards.order, rewards.group_starts)


def transition_blocks(dynamics: Any) -> StepBlocks | DiagonalBlocks:
    if isinstance(dynamics, CountDynamics):
        return DiagonalBlocks(dynamics.dim, dynamics.visits, dynamics.ridge)
    return StepBlocks(dynamics.covariance)
