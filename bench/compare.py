"""Fail if the working tree is slower than a git ref: `make bench-compare BASE=<ref>`.

Each version lives in a process of its own, and both are pinned to the same core. They take
turns on short runs, or stretches of long ones, and the median ratio of a turn decides. The steps
of `bench.compiling` follow.
"""

import argparse
import math
import statistics
import sys

from bench import compiling
from bench.machine import pin_to_one_core, write_results
from bench.versions import EXAMPLES, source_tree, version

SLOWDOWN_THAT_FAILS = 1.10
_EPISODES = {"small": 4000, "medium": 800, "river": 800, "large": 60}
_CASES = [(name, *workload) for name in ("re-lsvi", "repo") for workload in _EPISODES.items()]
# Held runs: mostly rollouts, one-hot sums, splitting, and plans.
_CASES += [
    ("re-lsvi:hold=0.25", "medium", 10**6),
    ("re-lsvi:hold=0.25", "river", 10**4),
    ("re-lsvi:hold=0.25", "gap", 10**12),
    ("re-lsvi:hold=30", "large", 10**4),
    ("repo:hold=0.25", "medium", 3000),
    ("re-lsvi:preset=auto", "river", 10**5),
    ("re-lsvi:preset=auto", "taxi", 30),
]
# Other learners, and an agent.
_CASES += [
    ("psrl", "river", 1000),
    ("ucbvi", "table", 500),
    ("seg-ts", "table", 200),
    ("label-ucbvi", "tree", 200),
    ("re-lsvi", "agent", 500),
]
# Flows, whose cost follows the plans. A base without them would take days, and is not asked.
_FLOW_CASES = [
    ("re-lsvi:hold=1", "medium", 10**12),
    ("repo:hold=1", "small", 10**12),
    ("re-lsvi:preset=auto", "river", 10**12),
    ("repo:hold=0.25", "two-cubes", 10**8),
]
_PHASE_CASES = [("re-lsvi:hold=1", "ten phases", 10**12)]
# Users' parts: a noise, a bonus in a held run, and a contraction.
_CASES += [
    (f"{EXAMPLES}/block_noise.py", "small", 4000),
    (f"{EXAMPLES}/two_term_bonus.py:hold=0.25", "medium", 10**6),
    (f"{EXAMPLES}/contracted_features.py", "medium", 800),
]
# Where work is skipped: the episodes played before any is timed, and those of a turn.
_LATE_CASES = [
    ("re-lsvi", "medium", 200_000, 5000),
    ("repo", "medium", 200_000, 5000),
    ("repo:ensemble_size=1", "medium", 200_000, 5000),  # where the policy is much of the time
    ("re-lsvi", "large", 30_000, 200),
    ("repo", "large", 30_000, 200),
]


class LateStretches:
    """Times one stretch after another of a long run, whose early episodes are played first."""

    def __init__(self, timed):
        self._version, self._runs = timed, {}

    def seconds(self, *case):
        algorithm, workload, first, stretch = case
        episodes, before = self._runs.get(case, (first - stretch, 0.0))
        spent = self._version.seconds(algorithm, workload, episodes + stretch, 0, stretch)
        self._runs[case] = episodes + stretch, spent
        return spent - before


def median_ratio(base, current, case, turns):
    ratios = []
    for turn in range(turns):
        times = {
            timer: timer(*case) for timer in ((base, current) if turn % 2 else (current, base))
        }
        ratios.append(times[current] / times[base])
    return statistics.median(ratios)


def cases_with_flows(ref):
    """Those that the ref plays as flows."""
    with source_tree(ref) as tree:
        source = tree / "kernels/abfsim_kernels/world/flowing_blocks.py"
        if not source.exists():
            return []
        return _FLOW_CASES + _PHASE_CASES * ("phase_start" in source.read_text("utf-8"))


def run_ratios(ref, turns):
    """Each case's name, with the working tree's time over the ref's."""
    with version(ref) as earlier, version() as working:
        late = LateStretches(earlier), LateStretches(working)
        for case in _CASES + cases_with_flows(ref) + _LATE_CASES:
            is_late = case in _LATE_CASES
            base, current = (timed.seconds for timed in (late if is_late else (earlier, working)))
            name = f"{case[0].removeprefix(f'{EXAMPLES}/')} on {case[1]}" + ", late" * is_late
            name += ", flows" * (case in _FLOW_CASES)
            if math.isnan(current(*case)):  # this compiles too
                sys.exit(f"the working tree refuses {name}")
            if math.isnan(base(*case)):
                print(f"The base cannot run {name}")
                continue
            ratio = median_ratio(base, current, case, turns)
            if ratio > SLOWDOWN_THAT_FAILS:  # a real slowdown shows again, on more turns
                ratio = median_ratio(base, current, case, 2 * turns)
            yield name, ratio


def compiling_ratios(ref):
    for name, base, current in compiling.measure(ref):
        yield f"compiling: {name}", current / base


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("base", help="a git ref")
    parser.add_argument("--turns", type=int, default=21)
    arguments = parser.parse_args()
    pin_to_one_core()
    ratios = {}
    for measured in (run_ratios(arguments.base, arguments.turns), compiling_ratios(arguments.base)):
        for name, ratio in measured:
            ratios[name], verdict = ratio, "SLOWER" if ratio > SLOWDOWN_THAT_FAILS else "ok"
            print(f"{name:<42}{ratio:>6.3f} of the base's time  {verdict}", flush=True)
    write_results("compare", {"base": arguments.base, "ratios": ratios})
    sys.exit(int(max(ratios.values()) > SLOWDOWN_THAT_FAILS))


if __name__ == "__main__":
    main()
