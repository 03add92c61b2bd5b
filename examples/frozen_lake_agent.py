"""An agent learns FrozenLake through Gymnasium's own `step`, told only each episode's total."""

import gymnasium

import abfsim

HORIZON = 20


def learn(episodes):
    lake = gymnasium.make("FrozenLake-v1")
    lake.reset(seed=0)
    settings = abfsim.RELSVI(preset="auto")  # since its reward depends on the next state
    agent = settings.agent(abfsim.one_hot_features(16, 4), HORIZON, return_bound=1)
    for _ in range(episodes):
        states, actions, total, ended = [lake.reset()[0]], [], 0.0, False
        while len(actions) < HORIZON and not ended:
            actions.append(agent.act(len(actions), states[-1]))
            state, reward, ended, _, _ = lake.step(actions[-1])
            states.append(state)
            total += reward
        agent.observe(states, actions, total, ended=ended)
    return agent


if __name__ == "__main__":
    model = abfsim.from_gymnasium("FrozenLake-v1", HORIZON)  # only to judge the result
    value = model.policy_value(learn(20_000).policy(initial_state=0))
    print(f"It reaches the goal with probability {value:.3f}, of {model.optimal_value:.3f} at best")
