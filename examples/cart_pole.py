"""RE-LSVI balances CartPole from episode totals, on random Fourier features of the state.

The task is not a linear MDP in these features, so no regret bound applies to it.
"""

import numpy as np

import abfsim

LIMITS = np.array([2.4, 3.0, 0.21, 3.0])  # position, speed, angle, angular speed
AUTO = "re-lsvi:preset=auto"
TUNED = "re-lsvi:tied=true,beta_r=0.1,beta_p=0.1,ridge_p=1e-3,ridge_r=1e-2,clip=tight"


def learn(episodes, seeds, algorithm=AUTO):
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
    for name, algorithm in (("auto", AUTO), ("tuned", TUNED)):
        returns = learn(1000, 5, algorithm)
        print(returns)
        returns.plot().savefig(f"cart_pole_{name}.png")
