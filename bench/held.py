"""Whole held runs against the peers and dgemm: `make bench-held`.

In each round every contender plays a whole run, in turn, on one core.
"""

import argparse
import functools
import statistics

from bench.machine import pin_to_one_core, write_results

HOLD = 0.25
_ROUNDS = {("re-lsvi", "medium"): 5, ("repo", "medium"): 3, ("re-lsvi", "large"): 1}
_DGEMM_SIZE = 1000
_GRAM_FLOPS = 10**10


def gram_share(env, algorithm):
    """The rate at which a panel of rows enters Λ's upper triangle, over that of dgemm."""
    import numpy as np

    from bench import kernel_loops
    from bench.workloads import Product, seconds

    pending = Product(env, algorithm).simulation.learner.new_data.rewards.pending
    rng, size = np.random.default_rng(0), pending.covariance.size
    pending.panel[:], matrix = rng.random(pending.panel.shape), rng.random((_DGEMM_SIZE,) * 2)
    flops = pending.capacity * size * (size + 1)
    repeats, shares = _GRAM_FLOPS // flops, []
    kernel_loops.gram_updates(pending, 1)
    for _ in range(7):
        dgemm = 2 * _DGEMM_SIZE**3 / seconds(np.matmul, matrix, matrix)
        shares.append(
            flops * repeats / seconds(kernel_loops.gram_updates, pending, repeats) / dgemm
        )
    return statistics.median(shares)


def measure(name, workload, episodes, seed):
    import abfsim
    from bench.peers import jax_held, numpy_held
    from bench.workloads import linear_factors, seconds, workload_env
    from tests.instances import with_fixed_betas

    env = workload_env(workload, seed)
    algorithm = with_fixed_betas(env, f"{name}:hold={HOLD}")  # as the peers have them
    exact_run = functools.partial(abfsim.run, blocks="exact")  # as the peers play
    parameters = exact_run(env, algorithm, 10).parameters  # compiles
    samples = []
    for _ in range(_ROUNDS[name, workload]):
        cost = {"abfsim": seconds(exact_run, env, algorithm, episodes)}
        for library, peers in (("numpy", numpy_held), ("jax", jax_held)):
            peer = getattr(peers, name.replace("-", "").upper())(
                *linear_factors(env), parameters, 0
            )
            peer.warm_up()
            cost[library] = seconds(peer.advance, episodes) * episodes / peer.episodes
        samples.append(
            {f"{who}_seconds": spent for who, spent in cost.items()}
            | {f"over_{who}": cost[who] / cost["abfsim"] for who in ("numpy", "jax")}
        )
    medians = {key: statistics.median(sample[key] for sample in samples) for key in samples[0]}
    return medians | {"gram_dgemm_share": gram_share(env, algorithm)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--episodes", type=float, default=1e7)
    parser.add_argument("--seed", type=int, default=0, help="of the random instances")
    parser.add_argument("--workload", action="append", choices=["medium", "large"])
    arguments = parser.parse_args()
    pin_to_one_core()
    import threadpoolctl

    from bench.peers import numpy_held  # noqa: F401 (loads the BLAS libraries limited below)

    print("algorithm workload  abfsim s   NumPy s     JAX s  ×NumPy   ×JAX  Gram of dgemm")
    cases, rows = [c for c in _ROUNDS if c[1] in (arguments.workload or c)], []
    with threadpoolctl.threadpool_limits(1):
        for name, workload in cases:
            row = measure(name, workload, int(arguments.episodes), arguments.seed)
            rows.append({"algorithm": name, "workload": workload, **row})
            times = (row[f"{who}_seconds"] for who in ("abfsim", "numpy", "jax"))
            print(
                f"{name:<10}{workload:<8}{''.join(f'{time:>10.2f}' for time in times)}"
                f"{row['over_numpy']:>8.1f}{row['over_jax']:>7.1f}"
                f"{row['gram_dgemm_share']:>15.0%}",
                flush=True,
            )
    write_results("held", rows)


if __name__ == "__main__":
    main()
