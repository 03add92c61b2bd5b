"""A trillion held episodes, against the release and with changing rewards: `make bench-flows`.

The two versions take turns on one core. On large, the release needs over five minutes.
"""

import argparse
import json
import statistics

from bench.machine import in_own_process, peak_memory, pin_to_one_core, write_results
from bench.versions import RELEASE, version

EPISODES = 10**12
_TURNS = {("re-lsvi", "medium"): 5, ("repo", "medium"): 1, ("re-lsvi", "large"): 1}
_WITH_FLOWS = 10**5  # a run so long compiles all that a longer one needs


def play(algorithm, workload, episodes, seed):
    import abfsim
    from bench.workloads import workload_env

    result = abfsim.run(workload_env(workload, seed), algorithm, episodes)
    print(json.dumps([episodes / result.episodes_per_second, peak_memory()]))


def measure(versions, name, workload, seed):
    algorithm, turns = f"{name}:hold=0.25", _TURNS[name, workload]

    def seconds(timed, model):
        return timed.seconds(algorithm, model, EPISODES, seed)

    current, _ = versions
    for timed in versions:
        timed.seconds(algorithm, "medium", _WITH_FLOWS, seed)
    times = [[seconds(timed, workload) for timed in versions] for _ in range(turns)]
    row = {
        "seconds": statistics.median(ours for ours, _ in times),
        "speed_up": statistics.median(theirs / ours for ours, theirs in times),
    }
    if workload == "medium":
        current.seconds(algorithm, "ten phases", _WITH_FLOWS, seed)
        phased = statistics.median(seconds(current, "ten phases") for _ in range(turns))
        short, long, longest = (
            in_own_process("flows", "play", algorithm, workload, episodes, seed)
            for episodes in (10**6, EPISODES, 10**15)
        )
        row["ten_phases_over_fixed"] = phased / row["seconds"]
        row["1e15_over_1e12"] = longest[0] / long[0]
        row["memory_1e15_over_1e6"] = longest[1] / short[1]
    return row


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0, help="of the random instances")
    parser.add_argument("--workload", action="append", choices=["medium", "large"])
    arguments, rows = parser.parse_args(), {}
    pin_to_one_core()
    with version() as current, version(RELEASE) as release:
        for name, workload in [case for case in _TURNS if case[1] in (arguments.workload or case)]:
            row = measure([current, release], name, workload, arguments.seed)
            rows[f"{name} on {workload}"] = row
            shown = ", ".join(f"{key} {value:,.2f}" for key, value in row.items())
            print(f"{name} on {workload}: {shown}", flush=True)
    write_results("flows", rows)


if __name__ == "__main__":
    main()
