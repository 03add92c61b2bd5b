"""Logs with rows that are no steps, with several streams, or with flags of other names."""

import contextlib
import functools
import json

import gymnasium
import numpy as np
import pandas
import pytest
from gymnasium.vector import AutoresetMode

import abfsim
from tests.test_logs import content

COLUMNS = ["state", "action", "reward", "next_state", "terminated", "truncated"]
TAXI = max(name for name in gymnasium.registry if name.startswith("Taxi"))
TASKS = {
    "lake": {"id": "FrozenLake-v1"},
    "short lake": {"id": "FrozenLake-v1", "max_episode_steps": 8},
    "taxi": {"id": TAXI, "max_episode_steps": 12},
    "blackjack": {"id": "Blackjack-v1"},
}


def played(env, count=60, seed=0):
    """A clean log of random episodes."""
    rng, rows = np.random.default_rng(seed), []
    for episode in range(count):
        state, has_stopped = env.reset(seed=seed + episode)[0], False
        while not has_stopped:
            action = int(rng.integers(env.action_space.n))
            reached, reward, ends, is_cut, _ = env.step(action)
            rows.append((episode, state, action, float(reward), reached, ends, is_cut))
            state, has_stopped = reached, ends or is_cut
    return pandas.DataFrame(rows, columns=["episode", *COLUMNS])


@functools.cache
def clean(task):
    return played(gymnasium.make(**TASKS[task]))


def episodes(source):
    """Each one's states, actions, total and flag."""
    log = source if isinstance(source, abfsim.Log) else abfsim.load_log(source)
    steps = log.to_pandas().groupby("episode")
    columns = (steps[name].agg(tuple) for name in ("state", "action"))
    return list(zip(*columns, log.totals, log.ended, strict=True))


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("task", ["short lake", "blackjack"])
@pytest.mark.parametrize("storage", ["hdf5", "arrow", "parquet"])
def test_what_minari_writes(storage, task, tmp_path, monkeypatch):
    minari = pytest.importorskip("minari")
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    collector = minari.DataCollector(gymnasium.make(**TASKS[task]), data_format=storage)
    expected = abfsim.load_log(played(collector))
    dataset, folder = collector.create_dataset("own-v0"), tmp_path / "own-v0"
    for source in (dataset, folder, folder / "data", *folder.glob("data/*.hdf5")):
        assert content(abfsim.load_log(source)) == content(expected)
    if storage == "parquet" and task == "short lake":  # its own files, with their padding
        parts = [pandas.read_parquet(folder / f"data/{n}/part-0.parquet") for n in range(60)]
        for frame in (
            pandas.concat(parts),
            pandas.concat(parts, keys=range(60), names=["episode"]),
        ):
            assert content(abfsim.load_log(frame)) == content(expected)
    described = json.loads((path := folder / "data/metadata.json").read_text())
    del described["action_space"]
    path.write_text(json.dumps(described))
    with pytest.raises(abfsim.InputError, match="would run the code"):
        abfsim.load_log(folder)


@functools.cache
def vector_log(task, mode):
    """What a loop over a vector environment records, and which of those rows are steps."""
    make = functools.partial(gymnasium.make, **TASKS[task])
    envs = gymnasium.vector.SyncVectorEnv([make] * 3, autoreset_mode=mode)
    rng, rows, resets = np.random.default_rng(0), [], np.zeros(3, bool)

    def each(observations):
        return list(gymnasium.vector.utils.iterate(envs.observation_space, observations))

    states = each(envs.reset(seed=0)[0])
    for time in range(200):
        actions = rng.integers(envs.single_action_space.n, size=3)
        reached, rewards, ends, cuts, _ = envs.step(actions)
        columns = states, actions, rewards, each(reached), ends, cuts, range(3), [time] * 3, ~resets
        rows += zip(*columns, strict=True)
        states, resets = each(reached), (ends | cuts) & (mode == AutoresetMode.NEXT_STEP)
    frame = pandas.DataFrame(rows, columns=[*COLUMNS, "env_id", "t", "is_step"])
    return frame.drop(columns="is_step"), frame.is_step


def numbered(frame):
    """Each environment's own episode numbers, as a loop counts them."""
    stops = (frame.terminated | frame.truncated).groupby(frame.env_id)
    return frame.assign(episode=stops.cumsum() - stops.transform(lambda own: own)).drop(columns="t")


@pytest.mark.parametrize("dropped", [[], ["next_state"], ["t"], ["next_state", "t"]])
@pytest.mark.parametrize("mode", [AutoresetMode.NEXT_STEP, AutoresetMode.SAME_STEP])
@pytest.mark.parametrize("task", TASKS)
def test_what_a_vector_environment_gives(task, mode, dropped):
    frame, is_step = vector_log(task, mode)
    steps = numbered(frame[is_step]).drop(columns="next_state")
    apart = steps.assign(episode=1000 * steps.pop("env_id") + steps.episode)
    apart = apart.sort_values("episode", kind="stable")
    expected = sorted(episodes(apart))
    assert sum(len(states) for states, *_ in expected) == is_step.sum()
    given = (
        numbered(frame).drop(columns=dropped[:-1])
        if "t" in dropped
        else frame.drop(columns=dropped)
    )
    assert sorted(episodes(given)) == expected


def test_the_state_after_a_reset_is_not_where_a_cut_episode_went():
    log = abfsim.load_log(vector_log("taxi", AutoresetMode.SAME_STEP)[0])
    assert (log.last_states[log.lengths == 12] == -1).all()


def test_streams_are_found_without_their_usual_name():
    frame = vector_log("lake", AutoresetMode.NEXT_STEP)[0].drop(columns=["t", "next_state"])
    with pytest.warns(abfsim.InputNote, match="column copy was read as naming 3 parallel"):
        assert episodes(frame.rename(columns={"env_id": "copy"})) == episodes(frame)
    for nameless in (frame.drop(columns="env_id"), frame.assign(env_id=None)):
        with pytest.raises(abfsim.InputError, match=r"in turn from 3 parallel.*env_id"):
            abfsim.load_log(nameless)


def test_a_column_with_a_period_is_refused_unless_the_rows_decide():
    frame = clean("lake").drop(columns=["episode", "next_state"])
    assert episodes(frame.assign(weekday=frame.index % 7)) == episodes(frame)
    frame = visits().drop(columns=["episode", "step"])
    assert episodes(frame.assign(copy=frame.index % 3)) == episodes(frame)  # by their lengths
    frame["done"] = np.random.default_rng(0).random(len(frame)) < 0.25
    with pytest.raises(abfsim.InputError, match=r"copy repeats every 3 rows.*env_id"):
        abfsim.load_log(frame.assign(copy=frame.index % 3))


def test_an_agent_that_changes_within_an_episode_is_no_stream():
    frame = clean("lake").assign(step=clean("lake").groupby("episode").cumcount())
    for dropped in ([], ["step"], ["episode"], ["episode", "step", "next_state"]):
        given = frame.assign(agent=frame.step % 2).drop(columns=dropped)
        assert episodes(given) == episodes(frame)


def test_reset_rows_are_refused_where_the_episode_before_is_unknown():
    frame = numbered(vector_log("lake", AutoresetMode.NEXT_STEP)[0])
    frame = frame.assign(episode=3 * frame.episode + frame.pop("env_id"))
    with pytest.raises(abfsim.InputError, match=r"where others terminated.*env_id"):
        abfsim.load_log(frame)


PADDINGS = {
    "latched": lambda last: last | {"state": last["next_state"], "action": 0},
    "copied": lambda last: last,
    "zeros": lambda last: dict.fromkeys(COLUMNS, 0),
    "minus one": lambda last: dict.fromkeys(COLUMNS, 0) | {"state": -1, "action": -1},
    "empty": lambda last: {},
}


def padded(frame, padding, length=None):
    rows, length = [], length or frame.episode.value_counts().max()
    for episode, steps in frame.groupby("episode"):
        own = steps.to_dict("records")
        rows += own + [padding(own[-1]) | {"episode": episode}] * (length - len(own))
    return pandas.DataFrame(rows)


@pytest.mark.parametrize("dropped", [[], ["next_state"]])
@pytest.mark.parametrize("padding", PADDINGS)
@pytest.mark.parametrize("task", ["lake", "short lake", "blackjack"])
def test_padding_is_left_out(task, padding, dropped):
    log = abfsim.load_log(padded(clean(task), PADDINGS[padding]).drop(columns=dropped))
    assert episodes(log) == episodes(clean(task))
    assert -1 not in (*log.state_labels, *log.action_labels)


@pytest.mark.parametrize("task", ["lake", "blackjack"])
def test_latched_padding_needs_no_episode_numbers(task):
    frame = padded(clean(task), PADDINGS["latched"]).drop(columns=["episode", "next_state"])
    assert episodes(frame) == episodes(clean(task))


def with_resets(frame):
    lasts = frame.groupby("episode").tail(1)[:-1]
    resets = lasts.assign(state=lasts.next_state, reward=0, terminated=False, truncated=False)
    return pandas.concat([frame, resets]).sort_index(kind="stable")


def only_flags(frame):
    return frame.drop(columns=["episode", "next_state"]).rename(columns={"reward": "step_reward"})


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize(
    ("task", "count"), [("lake", 3), ("lake", 4), ("taxi", 2), ("taxi", 4), ("blackjack", 20)]
)
def test_a_short_log_is_read_right_or_refused(task, count, seed):
    frame = played(gymnasium.make(**TASKS[task]), count, 100 * seed)
    assert episodes(only_flags(frame)) == episodes(frame)
    for given in (with_resets(frame), padded(frame, PADDINGS["latched"])):
        with contextlib.suppress(abfsim.InputError):
            assert episodes(only_flags(given)) == episodes(frame)


def test_a_row_that_may_be_a_reset_is_read_as_the_user_says(tmp_path):
    steps = {"state": [0, 1, 2, 0, 1], "action": 0, "step_reward": [0, 1, 0, 0, 1]}
    frame = pandas.DataFrame(steps | {"terminated": [0, 1, 0, 0, 1]})
    with pytest.raises(abfsim.InputError, match=r"first step, or .* reset.*empty.*column valid"):
        abfsim.load_log(frame)
    frame.assign(valid=True).to_csv(tmp_path / "log.csv", index=False)
    for given in (frame.assign(valid=1), frame.assign(Valid=True), tmp_path / "log.csv"):
        assert abfsim.load_log(given).lengths.tolist() == [2, 3]
    assert abfsim.load_log(frame.assign(action=[0, 0, None, 0, 0])).lengths.tolist() == [2, 2]


def test_one_coincidence_takes_no_row_from_a_log():
    """The second episode happens to begin where the first was cut off, with an unpaid step."""
    steps = {"episode": [0, 0, 1, 1], "state": [1, 2, 0, 2], "action": 0, "reward": [1, 2, 0, 2]}
    frame = pandas.DataFrame(steps | {"next_state": [2, 0, 2, 0], "truncated": [0, 1, 0, 1]})
    assert abfsim.load_log(frame).lengths.tolist() == [2, 2]


def test_padding_is_seen_where_few_episodes_are_long():
    """The one long episode starts at 0, so every divisor of the 6 rows could be the length."""
    steps = {"state": [0, 1, 2, 8, 3, 9], "action": [1, 1, 1, 0, 1, 0], "step_reward": 0}
    with pytest.raises(abfsim.InputError, match=r"one before it to 2 rows.*column episode"):
        abfsim.load_log(steps | {"terminated": [0, 1, 1, 1, 1, 1]})


def test_one_long_episode_makes_no_padding_of_many_short_ones():
    places = np.arange(50_000)
    steps = {"state": places % 7, "action": places % 2, "step_reward": 1, "terminated": places > 0}
    assert len(abfsim.load_log(pandas.DataFrame(steps))) == 49_999


def test_a_task_that_goes_on_across_its_cuts_loses_no_row():
    """No first row pays, but each makes the task's usual move, which a reset would not."""
    lengths = [4, 5, 7] * 4 + [4]
    places = np.arange(sum(lengths))
    steps = pandas.DataFrame({"state": places % 2, "action": 0, "next_state": (places + 1) % 2})
    ends = np.cumsum(lengths) - 1
    steps["truncated"] = np.isin(places, ends)
    steps["step_reward"] = np.isin(places, [*(ends[:4] + 2), *ends])
    assert abfsim.load_log(steps).lengths.tolist() == lengths


def test_next_states_tell_one_stream_from_several():
    frame = vector_log("lake", AutoresetMode.NEXT_STEP)[0].drop(columns=["t", "env_id"])
    with pytest.raises(abfsim.InputError, match=r"not the state of its episode's next row.*env_id"):
        abfsim.load_log(frame)


def test_long_and_short_episodes_that_alternate_are_no_padding():
    turn = {"state": [0, 1, 7], "action": 0, "step_reward": 1, "done": [0, 1, 1]}
    assert len(abfsim.load_log(pandas.concat([pandas.DataFrame(turn)] * 30))) == 60


@pytest.mark.parametrize("place", ["every step", "the last step", "the last row"])
def test_a_total_is_found_beside_padding(place):
    frame = clean("lake").assign(reward=1.0 + clean("lake").episode)
    if place != "every step":
        frame["reward"] *= frame.terminated
    frame = padded(frame, PADDINGS["zeros"], length=50)
    if place == "the last row":
        frame["reward"] = (1.0 + frame.episode) * (frame.index % 50 == 49)
    log = abfsim.load_log(frame.rename(columns={"reward": "total_reward"}))
    assert log.totals.tolist() == list(range(1, 61))


def test_one_row_of_zeros_is_not_where_a_cut_episode_went():
    steps = {"episode": [0, 0, 1, 1, 2, 2], "state": [1, 0, 1, 2, 1, 0], "action": 0}
    flags = {"step_reward": [1, 0, 1, 1, 1, 0], "truncated": [1, 0, 0, 1, 1, 0]}
    log = abfsim.load_log(pandas.DataFrame(steps | flags))
    assert (log.lengths.tolist(), log.last_states) == ([1, 2, 1], None)


def test_a_flag_on_all_rows_of_its_episode_pads_nothing():
    frame = clean("short lake")
    flags = frame.groupby("episode")[["terminated", "truncated"]].transform("any")
    assert episodes(frame.assign(**flags)) == episodes(frame)


@pytest.mark.parametrize("form", ["filled in", "any action", "paid on arrival", "on the last step"])
@pytest.mark.parametrize("task", ["short lake", "blackjack"])
def test_is_last(task, form):
    frame, rows = clean(task), []
    for episode, steps in frame.groupby("episode"):
        own = steps.assign(is_last=False, terminated=False).to_dict("records")
        last = {"is_last": True, "terminated": steps.terminated.iloc[-1]}
        if form != "on the last step":
            action = episode % 2 * (form == "any action")
            own.append(own[-1] | {"state": own[-1]["next_state"], "action": action, "reward": 0})
        if form == "paid on arrival":
            own = [row | {"reward": r} for row, r in zip(own, [0, *steps.reward], strict=True)]
        rows += [*own[:-1], own[-1] | last]
    given = pandas.DataFrame(rows).drop(columns=["next_state", "truncated"])
    if form == "on the last step":
        given.loc[given.is_last, "reward"] += 1  # or the lake's would hardly ever pay
        frame = frame.assign(reward=given.reward)
    assert episodes(given.rename(columns={"terminated": "is_terminal"})) == episodes(frame)


def test_the_fragments_of_a_buffer():
    frame = clean("lake").assign(episode_start=clean("lake").episode.diff() != 0)
    frame = frame[["state", "action", "reward", "episode_start"]]
    whole = abfsim.load_log(frame[:-1], horizon=100)
    assert whole.ended.tolist() == [True] * 59 + [False]
    with pytest.warns(abfsim.InputNote, match="1 episode.* began before the log"):
        assert episodes(abfsim.load_log(frame[1:-1], horizon=100)) == episodes(whole)[1:]


@pytest.mark.parametrize(
    "names", [("terminateds", "truncateds"), ("did_terminate", "hit_time_limit")]
)
def test_flags_are_known_by_their_names(names):
    frame = clean("short lake")
    assert episodes(frame.set_axis([*frame.columns[:-2], *names], axis=1)) == episodes(frame)


def late_cuts():
    """The last episodes are cut off after three steps, far beyond the first hundred rows."""
    frame = clean("lake")
    steps = frame.groupby("episode").cumcount()
    is_late = frame.episode >= 40
    return frame.assign(truncated=is_late & (steps == 2) & ~frame.terminated)[
        ~is_late | (steps <= 2)
    ]


@pytest.mark.parametrize(
    ("build", "doubt"),
    [
        (lambda: late_cuts().drop(columns="terminated"), "may have ended, or been cut off"),
        (lambda: late_cuts().drop(columns=["episode", "next_state"]), "seems to divide episodes"),
        (
            lambda: padded(clean("lake").assign(truncated=True), PADDINGS["zeros"]).drop(
                columns=["terminated", "next_state"]
            ),
            "may mark the padding",
        ),
    ],
)
@pytest.mark.parametrize("as_file", [False, True])
def test_a_flag_of_an_unknown_name_is_refused_where_it_matters(build, doubt, as_file, tmp_path):
    frame = build().rename(columns={"truncated": "marke"})
    frame.to_csv(tmp_path / "log.csv", index=False)
    with pytest.raises(
        abfsim.InputError, match=f"the column marke .*{doubt}.*terminated.*truncated"
    ):
        abfsim.load_log(tmp_path / "log.csv" if as_file else frame)


@pytest.mark.parametrize("dropped", [[], ["episode", "next_state"], ["terminated", "truncated"]])
@pytest.mark.parametrize("task", ["lake", "taxi"])
def test_other_flags_do_no_harm(task, dropped):
    frame = clean(task)
    others = {"odd": frame.state % 2 == 1, "success": frame.reward > 0, "fell": frame.terminated}
    others |= {"coin": np.random.default_rng(0).integers(2, size=len(frame))}
    plain, with_others = (
        abfsim.load_log(own.drop(columns=dropped)) for own in (frame, frame.assign(**others))
    )
    assert with_others.to_pandas().equals(plain.to_pandas())


@pytest.mark.parametrize("count", [2, 6, 200])
@pytest.mark.parametrize("starts", [1, 5])
@pytest.mark.parametrize("name", ["deepsea", "riverswim", "random-tabular"])
def test_a_clean_log_whose_first_steps_never_pay_loses_no_row(name, starts, count):
    states = abfsim.make_env(name).states
    env = abfsim.make_env(name, initial=(np.arange(states) < starts) / min(starts, states))
    for seed in range(10):
        frame = abfsim.simulate_log(env, episodes=count, seed=seed).to_pandas()
        done = frame.step == env.horizon - 1
        frame = frame.assign(done=done, step_reward=frame.pop("total_reward") * done)
        for dropped in ([], ["episode", "step"]):
            assert len(abfsim.load_log(frame.drop(columns=dropped)).states) == len(frame)


def visits(count=500):
    """Episodes of two to six steps, in which nothing depends on anything."""
    rng = np.random.default_rng(0)
    lengths = rng.integers(2, 7, count)
    rows = [(e, t, t == n - 1, e % 7) for e, n in enumerate(lengths) for t in range(n)]
    frame = pandas.DataFrame(rows, columns=["episode", "step", "done", "total_reward"])
    return frame.assign(
        state=rng.integers(3, size=len(frame)), action=rng.integers(2, size=len(frame))
    )


@pytest.mark.parametrize("dropped", [[], ["step"], ["episode"], ["episode", "step"]])
@pytest.mark.parametrize("paid", ["total", "at the end", "after the first step"])
def test_a_first_step_that_never_pays_or_ends_is_a_step(paid, dropped):
    frame = visits()
    if paid != "total":
        rewards = frame.done if paid == "at the end" else frame.step > 0
        frame = frame.drop(columns="total_reward").assign(reward=rewards)
    rng = np.random.default_rng(1)
    others = {
        "agent": rng.choice(["ann", "bob"], len(frame)),
        "worker": rng.choice(["a", ""], len(frame)),
    }
    others |= dict.fromkeys(("indeterminate", "above_cutoff"), frame.state == 1)
    log = abfsim.load_log(frame.assign(**others).drop(columns=dropped))
    assert log.lengths.tolist() == frame.groupby("episode").size().tolist()


@pytest.mark.parametrize("task", ["short lake", "taxi"])
def test_reset_rows_beside_a_flag_for_ends_and_cuts_alike(task):
    frame, is_step = vector_log(task, AutoresetMode.NEXT_STEP)
    done = frame.assign(done=frame.terminated | frame.truncated).drop(columns=COLUMNS[-2:])
    assert len(abfsim.load_log(done).states) == is_step.sum()
    apart = numbered(frame)
    apart = apart.assign(episode=3 * apart.episode + apart.pop("env_id"))
    with pytest.raises(abfsim.InputError, match=r"reset step.*env_id"):
        abfsim.load_log(apart)


def test_a_column_that_marks_the_padding():
    steps = visits(30).drop(columns=["step", "done"])
    frame = padded(steps.assign(valid=True), lambda last: last | {"valid": False})
    expected, padding = abfsim.load_log(steps).to_pandas(), ~frame.pop("valid")
    masked = {name: np.ma.array(frame[name], mask=padding) for name in ("state", "action")}
    for given in (frame.assign(valid=~padding), frame.assign(is_pad=padding), dict(frame) | masked):
        assert abfsim.load_log(given).to_pandas().equals(expected)
    with pytest.raises(abfsim.InputError, match="mask may mark the padding"):
        abfsim.load_log(frame.assign(mask=~padding))


def test_a_row_that_may_be_a_whole_episode_is_refused():
    steps = np.random.default_rng(0).integers(3, size=(30, 5))
    arrays = {"states": steps, "actions": steps, "total_reward": np.ones(30), "episodes": 30}
    with pytest.raises(abfsim.InputError, match="all the actions of an episode"):
        abfsim.load_log(arrays | {"done": np.ones(30)})
    assert abfsim.load_log(arrays | {"step": np.zeros(30)}).horizon == 1
