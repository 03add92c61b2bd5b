"""RE-LSVI balances CartPole from episode totals, on random Fourier features of the state.

The task is not a linear MDP in these features, so no regret bound applies to it.
"""

import numpy as np

import abfsim

LIMITS = np.array([2.4, 3.0, 0.21, 3.0])  # position, speed, angle, angular speed


def learn(episodes, seeds, algorithm="re-lsvi"):
    features = abfsim.FourierFeatures(-LIMITS, LIMITS, actions=2, count=32, bandwidth=0.5)
    return abfsim.run_gymnasium(
        "CartPole-v1",
        algorithm,
        features,
        horizon=100,
        episodes=episodes,
        seeds=seeds,
        max_states=300,
    )


if __name__ == "__main__":
    for algorithm in ("re-lsvi", "repo"):
        returns = learn(1000, 5, algorithm)
        print(returns)
        returns.plot().savefig(f"cart_pole_{algorithm}.png")
