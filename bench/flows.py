"""A trillion held episodes against the release: `make bench-flows`.

The release would take days, so its time is scaled from the cost of a late episode. For that it
plays two lengths with few plans, and their difference is nearly all rollouts.
"""

import argparse
import json

from bench.machine import in_own_process, peak_memory, pin_to_one_core, write_results
from bench.versions import RELEASE, version

_CASES = [("re-lsvi", "medium"), ("repo", "medium"), ("re-lsvi", "large")]
_RARELY = {"re-lsvi": 30, "repo": 0.25}
_LATE = {"medium": (5 * 10**7, 15 * 10**7), "large": (10**7, 3 * 10**7)}


def play(algorithm, workload, episodes, seed):
    import abfsim
    from bench.workloads import workload_env

    result = abfsim.run(workload_env(workload, seed), algorithm, episodes)
    print(json.dumps([episodes / result.episodes_per_second, peak_memory()]))


def alone(*arguments):
    """The seconds and the peak memory of a run in a process of its own."""
    return in_own_process("flows", "play", *arguments)


def measure(release, name, workload, seed):
    algorithm, rarely = f"{name}:hold=0.25", f"{name}:hold={_RARELY[name]}"
    release.run(rarely, workload, 10, seed)  # compiles
    short, long = (release.run(rarely, workload, count, seed)[0] for count in _LATE[workload])
    late = (long - short) / (_LATE[workload][1] - _LATE[workload][0])
    alone(algorithm, workload, 10**5, seed)  # compiles
    seconds, peak = alone(algorithm, workload, 10**12, seed)
    row = {"seconds": seconds, "late_nanoseconds": 1e9 * late, "speed_up": 1e12 * late / seconds}
    if workload == "medium":
        longest, longest_peak = alone(algorithm, workload, 10**15, seed)
        row["over_release_at_1e7"] = seconds / release.run(algorithm, workload, 10**7, seed)[0]
        row["1e15_over_1e12"] = longest / seconds
        row["memory_1e15_over_1e6"] = longest_peak / alone(algorithm, workload, 10**6, seed)[1]
    return row | {"peak_gb": peak / 1e9}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0, help="of the random instances")
    parser.add_argument("--workload", action="append", choices=list(_LATE))
    arguments, rows = parser.parse_args(), {}
    pin_to_one_core()
    with version(RELEASE) as release:
        for name, workload in [case for case in _CASES if case[1] in (arguments.workload or case)]:
            row = rows[f"{name} on {workload}"] = measure(release, name, workload, arguments.seed)
            shown = ", ".join(f"{key} {value:,.2f}" for key, value in row.items())
            print(f"{name} on {workload}: {shown}", flush=True)
    write_results("flows", rows)


if __name__ == "__main__":
    main()
