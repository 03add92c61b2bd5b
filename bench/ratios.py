"""Whole runs against the NumPy and JAX peers: `make bench`.

All play on one core, in turns, so that a slow spell of the machine cancels. A short run is one
turn. A long run is played in pieces, and after each the peers, whose episodes all cost the same,
play a sample.
"""

import argparse
import statistics

from bench.machine import pin_to_one_core, write_results
from bench.versions import version

SHORT = 1000
_LONG = {"small": 10**6, "medium": 10**6, "river": 10**5, "large": 10**5}
_PEER_SAMPLE = {"small": 2000, "medium": 500, "river": 500, "large": 20}
_SHORT_TURNS = {"small": 61, "medium": 31, "river": 31, "large": 15}
_PIECES = 25
_CASES = [(workload, 27) for workload in _LONG] + [("medium", members) for members in (1, 8, 64)]


def new_peers(name, workload, algorithm, seed):
    """On a table they count and index, as abfsim does."""
    import abfsim
    from bench.peers import jax_peers, jax_tables, numpy_peers, numpy_tables
    from bench.workloads import linear_factors, workload_env

    env = workload_env(workload, seed)
    is_linear = isinstance(env, abfsim.LinearMDP)
    modules = (numpy_peers, jax_peers) if is_linear else (numpy_tables, jax_tables)
    parameters = abfsim.Experiment(env, algorithm, SHORT).parameters
    kinds = (getattr(module, name.replace("-", "").upper()) for module in modules)
    peers = [kind(*linear_factors(env), parameters, 0) for kind in kinds]
    for peer in peers:
        peer.advance(_PEER_SAMPLE[workload])  # JAX compiles
    return peers


def take_turns(product, peers, algorithm, workload, seed, stops, piece=0):
    """For each stop, the seconds of an episode: in abfsim's run so far, and for each peer."""
    from bench.workloads import seconds

    sample = _PEER_SAMPLE[workload]
    return [
        [product.seconds(algorithm, workload, stop, seed, piece) / stop]
        + [seconds(peer.advance, sample) / sample for peer in peers]
        for stop in stops
    ]


def measure(product, name, workload, members, seed, lengths):
    algorithm = f"{name}:ensemble_size={members}"
    case = product, new_peers(name, workload, algorithm, seed), algorithm, workload, seed
    for length in lengths:
        if length == "short":
            episodes = SHORT
            _, *costs = take_turns(*case, [SHORT] * (1 + _SHORT_TURNS[workload]))
            ours = statistics.median(turn[0] for turn in costs)
            ratios = [statistics.median(turn[i] / turn[0] for turn in costs) for i in (1, 2)]
        else:
            episodes = _LONG[workload]
            stops = range(episodes // _PIECES, episodes + 1, episodes // _PIECES)
            costs = take_turns(*case, stops, stops.step)
            ours = costs[-1][0]
            ratios = [statistics.mean(turn[i] for turn in costs) / ours for i in (1, 2)]
        row = {"algorithm": name, "workload": workload, "members": members, "episodes": episodes}
        yield row | {"microseconds": 1e6 * ours}, ratios


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0, help="of the random instances")
    parser.add_argument("--workload", action="append", choices=list(_LONG))
    parser.add_argument("--algorithm", action="append", choices=["re-lsvi", "repo"])
    parser.add_argument("--members", action="append", type=int, choices=[1, 8, 27, 64])
    parser.add_argument("--length", action="append", choices=["short", "long"])
    arguments = parser.parse_args()
    pin_to_one_core()
    import threadpoolctl

    from bench.peers import numpy_peers  # noqa: F401 (loads the BLAS libraries limited below)

    cases = [
        (name, workload, members)
        for name in arguments.algorithm or ("re-lsvi", "repo")
        for workload, members in _CASES
        if workload in (arguments.workload or [workload])
        and members in (arguments.members or [members])
    ]
    print("algorithm workload members   episodes  µs each  ×NumPy    ×JAX")
    rows, lengths = [], arguments.length or ("short", "long")
    with threadpoolctl.threadpool_limits(1), version() as product:
        for case in cases:
            for row, ratios in measure(product, *case, arguments.seed, lengths):
                rows.append(row | dict(zip(("numpy", "jax"), ratios, strict=True)))
                line = "{:<10}{:<9}{:>7}{:>11,}{:>9,.1f}{:>8.1f}{:>8.1f}"
                print(line.format(*rows[-1].values()), flush=True)
    write_results("ratios", rows)


if __name__ == "__main__":
    main()
