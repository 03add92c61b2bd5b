"""Tasks of the kinds that users bring, in their own units. A seed picks the instance."""

import numpy as np
from scipy.stats import binom, poisson

import abfsim


def table(transitions, rewards, horizon, name, **options):
    return abfsim.TabularMDP(
        transitions, rewards, horizon, layout="sas", noise="none", name=name, **options
    )


def gridworld(seed=0, side=6, horizon=25, unit=1.0):
    """Moves slip. A step costs 1, entering a pit 20, and the far corner pays 5 and holds."""
    rng, cells = np.random.default_rng(seed), side * side
    slip = rng.uniform(0.05, 0.3)
    moves, (row, column) = np.zeros((cells, 4, cells)), np.divmod(np.arange(cells), side)
    for action, (down, right) in enumerate([(1, 0), (0, 1), (-1, 0), (0, -1)]):
        arrivals = np.clip(row + down, 0, side - 1) * side + np.clip(column + right, 0, side - 1)
        moves[np.arange(cells), action, arrivals] = 1.0
    transitions = (1 - slip) * moves + slip * moves.mean(axis=1, keepdims=True)
    transitions[-1] = np.eye(cells)[-1]
    entering = np.full(cells, -1.0)
    entering[rng.choice(np.arange(1, cells - 1), side, replace=False)], entering[-1] = -20.0, 5.0
    rewards = np.broadcast_to(unit * entering, transitions.shape)
    return table(transitions, rewards, horizon, f"gridworld {seed}")


def queue(seed=0, room=20, speeds=4, horizon=20, unit=1.0):
    """Faster service costs more, and so does each customer who waits or is turned away."""
    rng, lengths = np.random.default_rng(seed), np.arange(room + 1)
    arriving, price = rng.uniform(0.4, 0.7), rng.uniform(2, 6)
    transitions, rewards = np.zeros((2, room + 1, speeds, room + 1))
    for speed, served in enumerate(np.linspace(0.1, 0.9, speeds)):
        for change, chance in zip(
            (-1, 0, 1), np.convolve([served, 1 - served], [1 - arriving, arriving]), strict=True
        ):
            transitions[lengths, speed, np.clip(lengths + change, 0, room)] += chance
        rewards[:, speed] = -(lengths + price * speed**1.5 + 30 * (lengths == room))[:, None]
    start = int(rng.integers(room // 4, room // 2))
    return table(transitions, unit * rewards[:, :, 0], horizon, f"queue {seed}", initial=start)


def inventory(seed=0, room=20, orders=10, horizon=20, unit=1.0):
    """Order, then sell what a Poisson demand asks for. Stock that is left costs rent."""
    rng, stock = np.random.default_rng(seed), np.arange(room + 1)
    demand, price, rent = rng.uniform(3, 7), rng.uniform(4, 6), rng.uniform(0.05, 0.4)
    order = np.arange(orders + 1)[:, None]
    shelf = np.minimum(stock[:, None, None] + order, room)
    sold = shelf - stock
    transitions = np.where(stock == 0, poisson.sf(sold - 1, demand), poisson.pmf(sold, demand))
    rewards = price * sold - 2.5 * order - 2.0 * (order > 0) - rent * stock
    return table(transitions, unit * rewards, horizon, f"inventory {seed}")


def machine(seed=0, grades=8, horizon=20, unit=1.0):
    """Run it or mend it. What a step costs depends on both the grade and the wear that follows."""
    rng, grade = np.random.default_rng(seed), np.arange(grades)
    transitions, wear = np.zeros((grades, 2, grades)), rng.uniform(0.2, 0.4)
    for change in range(3):
        transitions[grade, 0, np.minimum(grade + change, grades - 1)] += binom.pmf(change, 2, wear)
    transitions[:, 1, :2] = 0.7, 0.3
    rewards = -rng.uniform(size=transitions.shape) * (1 + 2 * grade)[:, None, None]
    rewards[:, 1, 1] -= 8
    return table(transitions, unit * rewards, horizon, f"machine {seed}")


def bandit(means, horizon=1, **options):
    return abfsim.TabularMDP(np.ones((1, len(means), 1)), [means], horizon, layout="sas", **options)


def penalised_river():
    """RiverSwim with a third action that costs 1,000."""
    river = abfsim.make_env("riverswim", states=4, horizon=8)
    rewards = np.column_stack([river.rewards[0], np.full(4, -1000.0)])
    return table(river.transitions[0][:, [0, 1, 0]], rewards, 8, "penalised river")


def room(side=3, horizon=12):
    """Two of seven actions turn, one moves ahead, and entering the far corner pays 1."""
    states = np.arange(4 * side**2)
    (row, column), heading = np.divmod(states // 4, side), states % 4
    ahead = np.clip(
        [row, column] + np.array([[1, 0, -1, 0], [0, 1, 0, -1]])[:, heading], 0, side - 1
    )
    arrivals, is_goal = np.repeat(states[:, None], 7, axis=1), states // 4 == side**2 - 1
    arrivals[:, :2] += (heading[:, None] + [-1, 1]) % 4 - heading[:, None]
    arrivals[:, 2] = 4 * (ahead[0] * side + ahead[1]) + heading
    arrivals[is_goal] = states[is_goal, None]
    rewards = 1.0 * (is_goal[arrivals] & ~is_goal[:, None])
    return table(np.eye(len(states))[arrivals], rewards, horizon, "room")


def of_form(form, seed=0, noise_scale=1.0):
    """A random table whose mean rewards need these `reward_features`."""
    rng = np.random.default_rng(seed)
    by_pair, by_state = rng.normal(size=(5, 2, 1)), rng.normal(size=5)
    terms = {"pair": by_pair, "next-state": by_state, "additive": by_pair + by_state}
    rewards = np.zeros((5, 2, 5)) + terms.get(form, rng.normal(size=(5, 2, 5)))
    noise = {"noise": "gaussian", "noise_scale": noise_scale}
    return abfsim.TabularMDP(rng.dirichlet(np.ones(5), (5, 2)), rewards, 6, layout="sas", **noise)


def crossing(chance=0.5, horizon=8):
    """The only good state lies beyond a risky move, and nothing before it hints at its worth."""
    quay, strait, island, wreck = range(4)
    transitions, rewards = np.zeros((4, 2, 4)), np.full((4, 2), -0.2)
    transitions[[quay, strait], 0, quay] = transitions[wreck, :, wreck] = 1
    transitions[quay, 1, [quay, strait]] = 0.3, 0.7
    transitions[strait, 1, [island, wreck]] = chance, 1 - chance
    transitions[island, :, island] = 1
    rewards[[quay, strait], 1], rewards[island] = (-2, -1), 3
    return table(transitions, rewards, horizon, "crossing")
