"""Large tables under preset=auto: `make bench-tables`.

Further models, given as for `abfsim run --env`, each play a million episodes.
"""

import argparse
import json

from bench.machine import in_own_process, peak_memory, pin_to_one_core, write_results

AUTO = "re-lsvi:preset=auto"


def taxi():
    import abfsim
    from bench.workloads import seconds, taxi_env

    abfsim.run(env := taxi_env(), AUTO, 1)
    return {"seconds": seconds(abfsim.run, env, AUTO, 10**5)}


def sparse_table(states=5000, actions=4, outcomes=3, horizon=20):
    import numpy as np
    import scipy.sparse

    import abfsim

    rng, rows = np.random.default_rng(0), np.repeat(np.arange(states), outcomes)
    transitions = [
        scipy.sparse.csr_matrix(
            (np.full(len(rows), 1 / outcomes), (rows, rng.integers(states, size=len(rows)))),
            (states, states),
        )
        for _ in range(actions)
    ]
    return abfsim.TabularMDP(transitions, rng.uniform(size=(states, actions)), horizon)


def play(spec, algorithm, episodes):
    import abfsim
    from abfsim.cli.options import build_env

    env = sparse_table() if spec == "sparse" else build_env(spec, None)
    result = abfsim.run(env, algorithm, episodes)
    measured = {
        "peak_gb": peak_memory() / 1e9,
        "seconds": episodes / result.episodes_per_second,
        "tail_regret": result.tail_regret[0],
        "last_policy_value": result.policy_value[0],
        "optimal_value": result.optimal_value,
        "uniform_value": result.uniform_value,
    }
    print(json.dumps(measured))


def alone(spec, algorithm, episodes):
    """In a process of its own, after another has compiled, so that the peak is this run's."""
    in_own_process("tables", "play", spec, algorithm, 1)
    return in_own_process("tables", "play", spec, algorithm, episodes)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", metavar="ENV")
    models, rows = parser.parse_args().models, {}
    pin_to_one_core()
    measures = {spec: lambda spec=spec: alone(spec, AUTO, 10**6) for spec in models}
    usual = {"taxi": taxi, "untied ucbvi, S=5000": lambda: alone("sparse", "ucbvi", 10**4)}
    for name, measure in (measures or usual).items():
        rows[name] = measure()
        print(
            f"{name}:",
            ", ".join(f"{key} {value:.4g}" for key, value in rows[name].items()),
            flush=True,
        )
    write_results("tables", rows)


if __name__ == "__main__":
    main()
