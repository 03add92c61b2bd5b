"""The rule by which a held learner plans again, against dense eigenvalues."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import linalg

from abfsim_kernels.estimators.covariance import Covariance
from abfsim_kernels.estimators.growth import LargestEigenvalue
from abfsim_kernels.jit.compiling import entry_point
from abfsim_kernels.planning.doubling import RootMark
from abfsim_kernels.simd.layout import padded
from abfsim_kernels.simd.matrices import matrices


@entry_point
def compare(eigenvalue, upper, size, threshold):
    return eigenvalue.compare(upper, size, threshold)


@entry_point
def add_row(covariance, group, row, active):
    covariance.add_row(group, row, active)


@entry_point
def mark(marked):
    marked.mark()


@entry_point
def has_doubled(marked):
    return marked.has_doubled()


@given(st.integers(1, 40), st.integers(1, 40), st.floats(0, 1), st.integers(0, 2**32))
def test_the_largest_eigenvalue_is_put_on_its_side_of_a_threshold(size, rank, spread, seed):
    """A small `spread` makes the eigenvalues alike, which is the power method's worst case."""
    rng, rank = np.random.default_rng(seed), min(rank, size)
    vectors = np.linalg.qr(rng.normal(size=(size, rank)))[0]
    matrix = vectors * (1 - spread * rng.random(rank)) @ vectors.T
    largest, upper = np.linalg.eigvalsh(matrix)[-1], matrices(size, size)
    upper[:size, :size] = matrix
    eigenvalue = LargestEigenvalue(matrices(size, size))
    for share in (0.01, 0.9, 0.9999, 1.0001, 1.1, 100):
        threshold = share * largest
        assert (compare(eigenvalue, upper, padded(size), threshold) >= threshold) == (share < 1)


@pytest.mark.parametrize("sizes", [[1], [5, 5], [8], [19, 12]])
def test_an_epoch_ends_when_a_direction_has_doubled(sizes):
    rng, covariance = np.random.default_rng(0), Covariance(sizes, 0.5)
    marked = RootMark(covariance, covariance.sizes)
    dense, ends = [0.5 * np.eye(size) for size in sizes], 0
    mark(marked)
    before = [matrix.copy() for matrix in dense]
    for _ in range(600):
        group, row = rng.integers(len(sizes)), np.zeros(padded(max(sizes)))
        own = row[: sizes[group]] = rng.random(sizes[group]) / 3
        dense[group] += np.outer(own, own)
        add_row(covariance, group, row, sizes[group])
        factor = max(linalg.eigvalsh(*pair)[-1] for pair in zip(dense, before, strict=True))
        assert has_doubled(marked) == (factor >= 2)
        if factor >= 2:
            mark(marked)
            before, ends = [matrix.copy() for matrix in dense], ends + 1
    assert ends >= 5
