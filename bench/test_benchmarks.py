"""The pytest-benchmark suite: `make bench-suite`. CI runs each case once, untimed."""

import numpy as np
import pytest

import abfsim
from abfsim.algorithms.registry import ALGORITHMS
from bench import kernel_loops
from bench.workloads import WORKLOADS, Product, linear_env, workload_env

KERNELS = [(name, kernel) for name, loops in kernel_loops.BY_ALGORITHM.items() for kernel in loops]
BASE = {"states": 50, "actions": 4, "dim": 8, "horizon": 10, "members": 27, "episodes": 200}
SWEEPS = {
    "episodes": (100, 1000, 10_000),
    "states": (5, 50, 500),
    "actions": (1, 4, 16),
    "dim": (2, 8, 32),
    "horizon": (1, 10, 40),
    "members": (1, 3, 27, 33, 112),
}


@pytest.mark.parametrize("workload", WORKLOADS)
@pytest.mark.parametrize(("name", "kernel"), KERNELS, ids=lambda k: getattr(k, "__name__", k))
def test_kernel(benchmark, name, kernel, workload):
    product = Product(workload_env(workload), name)
    product.advance(2 if benchmark.disabled else 1000)
    benchmark.group = f"100 episodes of each kernel, {name} on {workload}"
    kernel_loops.repeat(kernel, product, 1)
    benchmark(kernel_loops.repeat, kernel, product, 1 if benchmark.disabled else 100)
    assert np.isfinite(product.simulation.learner.weights.array).all()


def time_run(benchmark, env, algorithm, episodes):
    abfsim.run(env, algorithm, 1)
    result = benchmark(abfsim.run, env, algorithm, episodes)
    assert result.episodes[-1] == episodes
    assert np.isfinite(result.regret).all()


@pytest.mark.parametrize("name", ALGORITHMS)
def test_algorithm(benchmark, name):
    benchmark.group = "5,000 episodes of each algorithm"
    time_run(benchmark, abfsim.make_env("random-tabular", horizon=3), name, 5000)


@pytest.mark.parametrize("name", ["re-lsvi", "repo"])
@pytest.mark.parametrize(
    ("size", "value"), [(s, v) for s, values in SWEEPS.items() for v in values]
)
def test_sweep(benchmark, name, size, value):
    sizes = BASE | {size: value}
    algorithm = abfsim.make_algorithm(name, ensemble_size=sizes.pop("members"))
    episodes = sizes.pop("episodes")
    benchmark.group = f"{name} against {size}"
    time_run(benchmark, linear_env(**sizes), algorithm, episodes)
