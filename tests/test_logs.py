"""Logs as other packages export them, and episodes that were cut off."""

import dataclasses

import numpy as np
import pandas
import pytest

import abfsim
from abfsim.offline.estimators import transition_counts
from abfsim_kernels.exchange.episode import ENDED, UNKNOWN
from tests.test_files import written

NEAR, FAR = ["start,near", "near1,go"], ["start,far", "far1,go", "far2,go", "far3,go"]
STEPS = pandas.DataFrame(
    {
        "state": [0, 1, 0, 0, 0],
        "action": [1, 0, 0, 0, 1],
        "reward": [0, 5, 1, 1, 0],
        "next_state": [1, 2, 0, 0, 1],
        "terminated": [0, 1, 0, 0, 0],
        "truncated": [0, 0, 0, 0, 1],
    }
)


def content(log):
    names = ("states", "actions", "lengths", "totals", "last_states", "ended")
    return [getattr(log, name).tolist() for name in names]


EXPECTED = [[0, 1, 0, 0, 0], [1, 0, 0, 0, 1], [2, 3], [5, 2], [2, 1], [True, False]]


@pytest.fixture
def routes(tmp_path):
    """Each step costs 1. Most episodes on the long route were cut off after their first."""
    episodes = [(NEAR, "1,0")] * 15 + [(FAR, "1,0")] * 3 + [(FAR[:1], "0,1")] * 12
    rows = [
        f"{episode},{step},{pair},-1,{flags if step == len(route) - 1 else '0,0'}\n"
        for episode, (route, flags) in enumerate(episodes)
        for step, pair in enumerate(route)
    ]
    header = "episode,step,state,action,reward,terminated,truncated\n"
    return abfsim.load_log(written(tmp_path, header + "".join(rows)))


@pytest.mark.parametrize("tied", [False, True])
def test_a_route_that_was_cut_off_is_not_cheap(routes, tied):
    start, near = routes.state_labels.index("start"), routes.action_labels.index("near")
    exact = {"beta_r": 0, "beta_p": 0, "ridge_r": 1e-9, "ridge_p": 1e-9}
    assert abfsim.fit_offline(routes, tied=tied, **exact).value == pytest.approx(-2, abs=1e-6)
    assert abfsim.fit_offline(routes, tied=tied).policy[0, start, near] == 1
    as_ended = dataclasses.replace(routes, ended=None)
    assert abfsim.fit_offline(as_ended, tied=tied).policy[0, start, near] == 0


@pytest.mark.parametrize("algorithm", ["re-lsvi", "re-lsvi:hold=0.25,tied=true", "repo"])
@pytest.mark.parametrize("scale", [1, 0.9])  # counts, and general features
def test_an_agent_learns_that_too(routes, algorithm, scale):
    offered = np.zeros((5, 3), bool)
    offered[routes.states, routes.actions] = True
    features = abfsim.one_hot_features(5, 3) * scale
    agent = abfsim.make_algorithm(algorithm).agent(
        features, 4, reward_range=(-1, 0), offered=offered
    )
    agent.observe_log(routes)
    start, near = routes.state_labels.index("start"), routes.action_labels.index("near")
    assert agent.greedy_policy()[0, start, near] == 1


def test_steps_that_were_cut_off_keep_the_chance_of_an_end():
    cells, arrivals = [0, 0, 0, 0, 1, 1, 2], [ENDED, 1, UNKNOWN, UNKNOWN, ENDED, UNKNOWN, UNKNOWN]
    counts, visits = transition_counts(np.array(cells), np.array(arrivals), 3, 2)
    assert (counts.toarray().tolist(), visits.tolist()) == (
        [[0, 3, 1], [0, 0, 1], [0] * 3],
        [4, 2, 0],
    )


PLURALS = ["observations", "actions", "rewards", "next_observations", "terminals", "timeouts"]
EXPORTS = {
    "flags alone": STEPS,
    "plural names": STEPS.set_axis(PLURALS, axis=1),
    "dones": STEPS.assign(dones=[0.0, 1, 0, 0, 1]).drop(columns="terminated"),
    "arrays of one": STEPS.map(lambda value: np.array([value], np.float32)),
    "episode_id": STEPS.assign(episode_id=[7, 7, 9, 9, 9]),
    "interleaved": STEPS.assign(episode_id=[7, 7, 9, 9, 9]).iloc[[0, 2, 3, 1, 4]],
    "steps alone": STEPS.assign(t=[1, 2, 1, 2, 3]),
    "starts": STEPS.assign(episode_starts=[1, 0, 1, 0, 0]).drop(columns="truncated"),
    "a buffer that just stops": STEPS.drop(columns="truncated"),
    "dm_env": STEPS.drop(columns=["terminated"]).assign(
        step=[0, 1, 0, 1, 2], discount=[1, 0, 1, 1, 1]
    ),
    "savetxt": STEPS.map("{:.18e}".format),
    "both flags": STEPS.assign(truncated=[0, 1, 0, 0, 1]),
    "a row for the last state": pandas.DataFrame(
        {
            "observation": [0, 1, 2, 0, 0, 0, 1],
            "actions": [1, 0, None, 0, 0, 1, None],
            "rewards": [0, 5, None, 1, 1, 0, None],
            "terminations": [False, True, None, False, False, False, None],
            "truncations": [False, False, None, False, False, True, None],
        }
    ),
}


@pytest.mark.parametrize("export", EXPORTS)
def test_each_export_reads_alike_and_survives_saving(export, tmp_path):
    log = abfsim.load_log(EXPORTS[export])
    assert content(log) == EXPECTED
    log.save(tmp_path / "log.csv")
    assert content(abfsim.load_log(tmp_path / "log.csv")) == EXPECTED


def test_true_and_false_are_rewards(tmp_path):
    frame = STEPS.assign(reward=STEPS.reward > 0)
    frame.to_csv(tmp_path / "log.csv")
    assert abfsim.load_log(frame).totals.tolist() == [1, 2]
    assert abfsim.load_log(tmp_path / "log.csv").totals.tolist() == [1, 2]


def test_a_parquet_folder(tmp_path):
    pytest.importorskip("pyarrow")
    STEPS.assign(episode=[2, 2, 10, 10, 10]).to_parquet(tmp_path / "a", partition_cols=["episode"])
    (parts := tmp_path / "b").mkdir()
    with pytest.raises(abfsim.InputError, match=r"without any \.parquet"):
        abfsim.load_log(parts)
    STEPS[:3].to_parquet(parts / "part-9.parquet")
    STEPS[3:].to_parquet(parts / "part-10.parquet")
    (parts / "_SUCCESS").touch()
    assert content(abfsim.load_log(tmp_path / "a")) == content(abfsim.load_log(parts)) == EXPECTED


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (STEPS.drop(columns=["terminated", "truncated"]), "lacks the column episode, or step"),
        (STEPS.drop(columns="terminated"), "row 3, column next_state: '2' is not the state"),
        (STEPS.assign(episode=0), "column next_state"),
        (STEPS.assign(episode=0).drop(columns="next_state"), "stops an episode that has later"),
        (STEPS.assign(episode=[0, 1, 0, 1, 1]).drop(columns="next_state"), "has rows elsewhere"),
        (STEPS.assign(gamma=0.9), "is a discount, and a fit has none"),
        (STEPS.assign(step=[0, 1, 0, 2, 1]), "is out of order"),
        (STEPS.assign(state=["[0. 0. ... 0. 1.]"] * 5), "printed with a gap"),
        (STEPS.assign(state=[object()] * 5), "no text that tells them apart"),
    ],
)
def test_a_log_that_contradicts_itself_is_refused(frame, message):
    with pytest.raises(abfsim.InputError, match=message):
        abfsim.load_log(frame)


def states_of(cells, **options):
    frame = {"episode": range(len(cells)), "state": pandas.Series(cells), "action": 0, "reward": 1}
    return abfsim.load_log(pandas.DataFrame(frame), **options).states.tolist()


def test_states_are_compared_by_value():
    assert len(set(states_of([np.eye(1, 2000, 1000 + place)[0] for place in range(5)]))) == 5
    assert len(set(states_of([np.array([0.1, 1]), np.array([0.1 + 1e-12, 1])]))) == 2
    alike = [(0, 0), (np.int64(0), 0), [0, 0], np.zeros(2), (-0.0, False)]
    assert states_of([*alike, (0, 1)]) == [0] * 5 + [1]
    assert states_of(alike, states=[(0, 1), (0, 0)]) == [1] * 5
    assert states_of([{"x": 1, "y": 2}, {"y": 2, "x": np.int8(1)}]) == [0, 0]
    assert states_of(["(np.int64(0), 0)", "(0, 0)"]) == [0, 0]


def test_a_number_and_its_text_are_two_labels(tmp_path):
    cells = [1, "1", 1.0, "a", "1.0"]
    assert len(set(found := states_of(cells))) == 4 and found[0] == found[2]
    assert states_of(["1", "1"], states=[1, "1"]) == [1, 1]
    assert states_of([0, "1", 2]) == [0, 1, 2]
    frame = pandas.DataFrame({"episode": cells[:2], "state": 0, "action": cells[:2], "reward": 1})
    abfsim.load_log(frame).save(tmp_path / "log.csv")
    assert abfsim.load_log(tmp_path / "log.csv").to_pandas().action.nunique() == 2


def test_a_partition_keeps_its_name_as_text(tmp_path):
    frame = pandas.DataFrame({"episode": [0, 1], "state": ["01", "1"], "action": 0, "reward": 1})
    frame.to_parquet(tmp_path, partition_cols=["state"])
    assert set(abfsim.load_log(tmp_path).state_labels) == {"01", "1"}


def test_arrays_in_a_dict_and_in_files(tmp_path):
    import h5py

    arrays = {name: STEPS[own].to_numpy() for name, own in zip(PLURALS, STEPS, strict=True)}
    arrays |= {"rewards": arrays["rewards"][:, None], "seed": np.array(3), "qpos": np.ones((5, 2))}
    np.savez(tmp_path / "log.npz", **arrays)
    with h5py.File(tmp_path / "log.hdf5", "w") as file:
        file.update(arrays | {"metadata/weights": np.ones(7)})
    STEPS.to_feather(tmp_path / "log.arrow")
    for source in (arrays, STEPS.to_dict("list"), *tmp_path.iterdir()):
        assert content(abfsim.load_log(source)) == EXPECTED
    vectors = {name: np.eye(3)[2 - arrays[name]] for name in PLURALS if "obs" in name}
    assert content(abfsim.load_log(arrays | vectors)) == EXPECTED
    nested = {name: {"place": arrays[name], "sky": np.ones(5)} for name in vectors}
    assert content(abfsim.load_log(arrays | nested)) == EXPECTED


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"state": np.arange(6)}, "state has 6 rows, and action 5"),
        ({"reward": np.ones((5, 2))}, "more than one number in a row.*env_id"),
    ],
)
def test_arrays_that_do_not_fit_together(changes, message):
    with pytest.raises(abfsim.InputError, match=message):
        abfsim.load_log(STEPS.to_dict("list") | changes)


@pytest.mark.parametrize("name", ["log.hdf5", "log.arrow", "log.npz", "log.pkl"])
def test_a_binary_file_is_never_told_to_name_a_code_page(tmp_path, name):
    with pytest.raises(abfsim.InputError, match=f"{name} is (damaged|not text, and its suffix)"):
        abfsim.load_log(written(tmp_path, b"\x80\x04\x95\0\0\0 and more", name))
