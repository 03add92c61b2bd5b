"""A bounded store of states keeps them spread out, and loses no transition."""

import numpy as np
import pytest

import abfsim
from abfsim_kernels.state import export_part
from tests.lockstep import assert_close

FEATURES = abfsim.FourierFeatures([0, 0], [1, 1], actions=2, count=3)
HORIZON, ROOM = 3, 11


def spreading_episodes(count=80):
    """They begin in one corner, and reach ever further from it."""
    rng = np.random.default_rng(0)
    for reach in np.geomspace(0.01, 1, count):
        steps = rng.integers(1, HORIZON + 1)
        yield rng.uniform(0, reach, (steps + 1, 2)), rng.integers(2, size=steps)


class Store:
    """The rule in NumPy. Each place has features, and the list of the φ that led to it."""

    def __init__(self):
        self.features, self.arrivals, self.exchanges = [], [], 0

    def distances(self, features):
        return ((np.reshape(self.features, (-1, *features.shape)) - features) ** 2).sum(axis=(1, 2))

    def place(self, features, turn):
        if len(self.features) < ROOM:
            self.features.append(features)
            self.arrivals.append([])
            return len(self.features) - 1
        distances, spacings = self.distances(features), self.distances(self.features[turn])
        spacings[turn] = np.inf
        if distances.min() <= 4 * spacings.min():
            return distances.argmin()
        self.arrivals[spacings.argmin()] += self.arrivals[turn]
        self.features[turn], self.arrivals[turn] = features, []
        self.exchanges += 1
        return turn


@pytest.mark.parametrize("tied", [True, False])
@pytest.mark.parametrize("name", ["re-lsvi", "repo:hold=5", "repo:preset=auto"])
def test_the_estimate_is_that_of_the_states_now_stored(name, tied):
    settings = abfsim.make_algorithm(name, tied=tied, ridge_p=1)
    agent, store = settings.agent(FEATURES, HORIZON, max_states=ROOM), Store()
    grams = np.tile(np.eye(FEATURES.dim), (1 if tied else HORIZON, 1, 1))
    for number, (states, actions) in enumerate(spreading_episodes()):
        agent.observe(states, actions, 1.0, truncated=True)
        for step, action in enumerate(actions):
            group, phi = 0 if tied else step, FEATURES(states[step])[action]
            grams[group] += np.outer(phi, phi)
            if tied or step < HORIZON - 1:
                turn = (number * 1_000_003 + step + 1) % ROOM
                place = store.place(FEATURES(states[step + 1]), turn)
                store.arrivals[place].append((group, phi))
    sums, counts = np.zeros((len(grams), FEATURES.dim, ROOM)), np.zeros((len(grams), ROOM))
    for place, arrivals in enumerate(store.arrivals):
        for group, phi in arrivals:
            sums[group, :, place] += phi
            counts[group, place] += 1
    dynamics = agent._driver.fitted_learner().dynamics
    kept = export_part(dynamics)
    assert store.exchanges > ROOM
    assert_close(export_part(dynamics.store)["features"], store.features)
    assert_close(kept["psi"][:, 1:], np.linalg.solve(grams, sums).swapaxes(1, 2))
    assert export_part(dynamics.store)["is_reached"][:, 1:][counts > 0].all()
    if dynamics.centres:
        assert_close(kept["arrivals"][:, 1:], counts)


def test_a_saved_agent_exchanges_the_same_states(tmp_path):
    agent = abfsim.RELSVI(preset="auto").agent(FEATURES, HORIZON, max_states=ROOM)
    episodes = list(spreading_episodes())
    for episode in episodes[:40]:
        agent.observe(*episode, 1.0)
    agent.save(tmp_path / "agent.npz")
    loaded = abfsim.load_agent(tmp_path / "agent.npz", FEATURES)
    for each in (agent, loaded):
        for episode in episodes[40:]:
            each.observe(*episode, 1.0)
    assert_close(*(export_part(each._store)["features"] for each in (agent, loaded)))
    assert_close(agent.value, loaded.value)
