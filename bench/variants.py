"""The example variants' time over that of the learners they vary: `make bench-variants`.

Whole runs take turns on one core. The built-in learners skip work late in a run, so there are
three lengths.
"""

import argparse
import statistics

from bench.machine import pin_to_one_core, write_results
from bench.versions import EXAMPLES

_VARIED = {
    "block_noise.py": "re-lsvi",
    "two_term_bonus.py": "re-lsvi",
    "geometric_epochs.py": "repo",
    "contracted_features.py": "repo",
}
_TURNS = {4_000: 9, 20_000: 5, 100_000: 3}


def time_ratio(env, variant, built_in, episodes, turns):
    import abfsim
    from bench.workloads import seconds

    ratios = []
    for turn in range(1 + turns):  # the first compiles
        order = (variant, built_in) if turn % 2 else (built_in, variant)
        length = episodes if turn else min(episodes, 5000)
        times = {spec: seconds(abfsim.run, env, spec, length, [turn]) for spec in order}
        ratios.append(times[variant] / times[built_in])
    return statistics.median(ratios[1:])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0, help="of the random instances")
    parser.add_argument("--example", choices=_VARIED, action="append")
    options = parser.parse_args()
    pin_to_one_core()
    from bench.workloads import workload_env

    print(f"{'example':<24}{'workload':<9}" + "".join(f"{episodes:>9,}" for episodes in _TURNS))
    rows = []
    for file in options.example or _VARIED:
        for workload in ("small", "medium"):
            variant = str(EXAMPLES / file)
            case = workload_env(workload, options.seed), variant, _VARIED[file]
            ratios = {episodes: time_ratio(*case, episodes, n) for episodes, n in _TURNS.items()}
            rows.append({"example": file, "workload": workload, "ratios": ratios})
            shown = "".join(f"{ratio:>9.2f}" for ratio in ratios.values())
            print(f"{file:<24}{workload:<9}{shown}", flush=True)
    write_results("variants", rows)


if __name__ == "__main__":
    main()
