"""abfsim against the NumPy and JAX peers, and against dgemm: `make bench`.

All contenders play the same range of episodes, in turns, on one core. A ratio is the median over
the rounds of that round's ratio, so a slow spell of the machine cancels.
"""

import argparse
import statistics

from bench.machine import pin_to_one_core, write_results

# Episodes in a round, and rounds played before any is timed. Early on abfsim skips the states
# that it has not yet seen, which would flatter it.
_ROUND = {"small": 2000, "medium": 1000, "river": 1000, "large": 50}
_WARM_ROUNDS = {"small": 5, "medium": 10, "river": 10, "large": 30}
_DGEMM_SIZE = 1000


def backup_flops(env, states_by_step):
    from bench.workloads import MEMBERS

    return 2 * sum(states_by_step) * env.actions * env.dim * MEMBERS


def episode_flops(env, algorithm, states_by_step):
    """The multiply-adds that the members need; the bookkeeping around them is not counted."""
    import abfsim
    from bench.workloads import MEMBERS

    is_linear = isinstance(env, abfsim.LinearMDP)
    futures = 2 * sum(states_by_step) * env.dim * MEMBERS * is_linear
    noise = (env.dim * env.horizon) ** 2 * MEMBERS * (algorithm == "re-lsvi")
    return backup_flops(env, states_by_step) * is_linear + futures + noise


def measure(workload, algorithm, rounds, seed):
    import numpy as np

    from bench import kernel_loops
    from bench.peers import jax_peers, numpy_peers
    from bench.workloads import Product, linear_factors, seconds, workload_env

    env, episodes = workload_env(workload, seed), _ROUND[workload]
    product, peer_name = Product(env, algorithm), algorithm.replace("-", "").upper()
    contenders = {"abfsim": product} | {
        name: getattr(module, peer_name)(*linear_factors(env), product.parameters, 0)
        for name, module in (("numpy", numpy_peers), ("jax", jax_peers))
    }
    for contender in contenders.values():
        for _ in range(_WARM_ROUNDS[workload]):
            contender.advance(episodes)
    matrix = np.random.default_rng(0).random((_DGEMM_SIZE, _DGEMM_SIZE))
    times_backup = algorithm == "re-lsvi" and workload != "river"
    if times_backup:
        kernel_loops.repeat(kernel_loops.backups, product, 1)
    samples = []
    for _ in range(rounds):
        cost = {name: seconds(c.advance, episodes) / episodes for name, c in contenders.items()}
        dgemm = 2 * _DGEMM_SIZE**3 / seconds(np.matmul, matrix, matrix)
        states = product.simulation.learner.dynamics.store.reached_count[:-1].tolist()
        sample = {f"{name}_microseconds": 1e6 * value for name, value in cost.items()}
        sample |= {f"over_{name}": cost[name] / cost["abfsim"] for name in ("numpy", "jax")}
        sample["dgemm_gflops"] = dgemm / 1e9
        sample["dgemm_share"] = episode_flops(env, algorithm, states) / cost["abfsim"] / dgemm
        if times_backup:
            spent = seconds(kernel_loops.repeat, kernel_loops.backups, product, episodes)
            sample["backup_dgemm_share"] = backup_flops(env, states) * episodes / spent / dgemm
        samples.append(sample)
    return {key: statistics.median(sample[key] for sample in samples) for key in samples[0]}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=11)
    parser.add_argument("--seed", type=int, default=0, help="of the random instances")
    parser.add_argument("--workload", action="append", choices=list(_ROUND))
    parser.add_argument("--algorithm", action="append", choices=["re-lsvi", "repo"])
    arguments = parser.parse_args()
    pin_to_one_core()
    import threadpoolctl

    from bench.peers import numpy_peers  # noqa: F401 (loads the BLAS libraries limited below)

    print("algorithm workload  abfsim µs   NumPy µs     JAX µs  ×NumPy   ×JAX  of dgemm  backup")
    rows = []
    with threadpoolctl.threadpool_limits(1):
        for algorithm in arguments.algorithm or ("re-lsvi", "repo"):
            for workload in arguments.workload or _ROUND:
                row = measure(workload, algorithm, arguments.rounds, arguments.seed)
                rows.append({"algorithm": algorithm, "workload": workload, **row})
                times = (row[f"{name}_microseconds"] for name in ("abfsim", "numpy", "jax"))
                backup = f"{row['backup_dgemm_share']:.0%}" if "backup_dgemm_share" in row else ""
                print(
                    f"{algorithm:<10}{workload:<8}{''.join(f'{time:>11,.1f}' for time in times)}"
                    f"{row['over_numpy']:>8.1f}{row['over_jax']:>7.1f}{row['dgemm_share']:>10.0%}"
                    f"{backup:>8}",
                    flush=True,
                )
    write_results("ratios", rows)


if __name__ == "__main__":
    main()
