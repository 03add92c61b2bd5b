"""Time rlberry's UCBVI on RiverSwim, on request from another process.

rlberry needs an old Gymnasium, so this script runs in a virtual environment of its own, made from
rlberry-requirements.txt. It prints "ready" once it is warm. Then, for each episode count on
standard input, it continues the run and prints the seconds taken.
"""

import sys
import time
from contextlib import redirect_stdout

import numpy as np

N_STATES = 6
HORIZON = 20
LEFT, RIGHT = 0, 1
WARM_UP_EPISODES = 20


def riverswim():
    """Return the rewards [S, A] and the transitions [S, A, S]."""
    rewards = np.zeros((N_STATES, 2))
    rewards[0, LEFT], rewards[-1, RIGHT] = 0.005, 1.0
    transitions = np.zeros((N_STATES, 2, N_STATES))
    for state in range(N_STATES):
        transitions[state, LEFT, max(state - 1, 0)] = 1.0
    for state in range(1, N_STATES - 1):
        transitions[state, RIGHT, state - 1 : state + 2] = 0.05, 0.6, 0.35
    transitions[0, RIGHT, :2] = 0.4, 0.6
    transitions[-1, RIGHT, -2:] = 0.4, 0.6
    return rewards, transitions


def warm_agent():
    """Return an agent whose Numba functions are compiled."""
    # Imported here so that whatever these imports print is redirected too.
    from rlberry.envs import FiniteMDP
    from rlberry_scool.agents import UCBVIAgent

    environment = FiniteMDP(*riverswim(), initial_state_distribution=0)
    agent = UCBVIAgent(environment, gamma=1.0, horizon=HORIZON, stage_dependent=True, seeder=0)
    agent.set_writer(None)  # its logging is no part of the algorithm
    agent.fit(WARM_UP_EPISODES)
    return agent


def main():
    replies = sys.stdout
    with redirect_stdout(sys.stderr):
        agent = warm_agent()
        print("ready", file=replies, flush=True)
        for line in sys.stdin:
            episodes = int(line)
            start = time.perf_counter()
            agent.fit(episodes)
            print(time.perf_counter() - start, file=replies, flush=True)


if __name__ == "__main__":
    main()
