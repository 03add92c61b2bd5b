"""Models and logs as MATLAB, R, pandas and other packages write them."""

import io
import itertools

import numpy as np
import pandas
import pytest
import scipy.io
import scipy.sparse

import abfsim
from tests import instances
from tests.instances import fingerprint
from tests.test_files import LOG, MODEL, cell_array, log_content, written
from tests.test_models import P, R

MATLAB_FORMS = {
    "cells": lambda table: cell_array(list(table.transpose(1, 0, 2))),
    "sparse cells": lambda table: cell_array(
        list(map(scipy.sparse.csc_matrix, table.transpose(1, 0, 2)))
    ),
    "array": lambda table: table.transpose(0, 2, 1),
}


def from_matlab(folder, variables, **options):
    scipy.io.savemat(folder / "model.mat", variables)
    return abfsim.load_env(folder / "model.mat", 4, **options)


@pytest.mark.parametrize("actions", [1, 2, 3])
@pytest.mark.parametrize(("p_form", "r_form"), list(itertools.product(MATLAB_FORMS, repeat=2)))
def test_p_and_r_each_have_their_own_form(tmp_path, actions, p_form, r_form):
    rng = np.random.default_rng(0)
    transitions, rewards = rng.dirichlet(np.ones(3), (3, actions)), rng.random((3, actions, 3))
    variables = {"P": MATLAB_FORMS[p_form](transitions), "R": MATLAB_FORMS[r_form](rewards)}
    expected = abfsim.TabularMDP(transitions, rewards, 4, layout="sas")
    assert fingerprint(from_matlab(tmp_path, variables, initial=0)) == fingerprint(expected)


@pytest.mark.parametrize("shape", [(1, -1), (-1, 1)])
def test_matlabs_vectors_and_padded_labels(tmp_path, shape):
    labels = ["new", "in use", "old", "x"]
    variables = {"P": P, "R": R[:, 0].reshape(shape), "initial": np.eye(4)[1].reshape(shape)}
    variables |= {"state_labels": labels, "action_labels": cell_array(["go", "stay put"])}
    options = {"initial": "in use", "state_labels": labels, "action_labels": ["go", "stay put"]}
    assert fingerprint(from_matlab(tmp_path, variables)) == fingerprint(
        abfsim.TabularMDP(P, R[:, 0], 4, **options)
    )
    linear = instances.stationary_linear()
    factors = {
        "features": linear.features,
        "psi": linear.psi,
        "theta": linear.theta[0].reshape(shape),
    }
    assert fingerprint(from_matlab(tmp_path, factors)) == fingerprint(linear)


def cell_grid(rows):
    return np.vstack([cell_array(list(row)) for row in rows])


def by_action(tables):
    return tables.transpose(0, 2, 1, 3) if tables.ndim == 4 else tables.transpose(0, 2, 1)


BY_STEP = {
    "{h, a}": lambda tables: cell_grid(by_action(tables)),
    "{a, h}": lambda tables: cell_grid(by_action(tables)).T,
    "{h}{a}": lambda tables: cell_array([cell_array(list(step)) for step in by_action(tables)]),
    "{h}": lambda tables: cell_array(list(np.moveaxis(tables, 2, -1))),
    "sparse": lambda tables: cell_grid(
        map(scipy.sparse.csc_matrix, map(np.atleast_2d, step)) for step in by_action(tables)
    ),
}


@pytest.mark.parametrize("states", [3, 4])
@pytest.mark.parametrize("by_outcome", [False, True])
@pytest.mark.parametrize("form", BY_STEP)
def test_cells_for_each_step_and_action(tmp_path, form, by_outcome, states):
    rng, cells = np.random.default_rng(0), BY_STEP[form]
    p = rng.dirichlet(np.ones(states), (4, states, 2))
    r = rng.random(p.shape if by_outcome else p.shape[:3])
    shared_p, shared_r = cell_array(list(by_action(p)[0])), cell_array(list(by_action(r)[0]))
    for variables, expected in [
        ({"P": cells(p), "R": cells(r)}, (p, r)),
        ({"P": cells(p), "R": shared_r}, (p, r[[0] * 4])),
        ({"P": shared_p, "R": cells(r)}, (p[[0] * 4], r)),
    ]:
        found = from_matlab(tmp_path, variables)
        assert fingerprint(found) == fingerprint(abfsim.TabularMDP(*expected))


def test_cells_for_each_state_and_action(tmp_path):
    found = from_matlab(tmp_path, {"P": cell_grid(P), "R": cell_grid(R)})
    assert fingerprint(found) == fingerprint(abfsim.TabularMDP(P, R, 4))


@pytest.mark.parametrize("shape", [(4, 4), (3, 2)])
def test_cells_whose_steps_are_in_doubt_are_refused(tmp_path, shape):
    cells = cell_grid(np.full((*shape, 2, 2), 0.5))
    with pytest.raises(abfsim.InputError, match=r"which of the two counts the steps.*P\(h, s, a"):
        from_matlab(tmp_path, {"P": cells, "R": cells})


def test_other_sizes_that_coincide_are_refused(tmp_path):
    by_step = cell_grid(np.full((4, 2, 4, 4), 0.25))
    for rewards in (np.ones((4, 4, 2)), cell_grid(np.ones((4, 2)))):
        with pytest.raises(abfsim.InputError, match="steps or states first"):
            from_matlab(tmp_path, {"P": by_step, "R": rewards})
    with pytest.raises(abfsim.InputError, match=r"P could be P\{h\}"):
        from_matlab(
            tmp_path, {"P": cell_array([np.full((2, 2, 4), 0.5)] * 4), "R": np.ones((2, 4))}
        )


def test_a_map_is_counted_as_its_own_language_counts(tmp_path):
    variables = {"P": P, "R": R, "start": [[0, 1], [0, 0]]}
    np.savez(tmp_path / "model.npz", **variables)
    assert abfsim.load_env(tmp_path / "model.npz", 4).initial.argmax() == 1
    labels = {"state_labels": cell_grid(["ac", "bd"])}
    env = from_matlab(tmp_path, variables | labels)
    assert (env.initial.argmax(), env.state_labels) == (2, tuple("abcd"))


def test_the_next_state_minus_one_ends_an_episode(tmp_path):
    moves, rewards = np.array([[2, -1], [1, 1], [-1, 0]]), [[0, 0.5], [0, 0], [1, 0]]
    with pytest.raises(abfsim.InputError, match=r"next state -1.*can_end=True"):
        abfsim.TabularMDP(moves, rewards, 4)
    env = abfsim.TabularMDP(moves, rewards, 4, can_end=True)
    assert (env.optimal_value, env.policy_value(np.ones((4, 3), int))) == (1, 0.5)
    assert abfsim.TabularMDP(moves, rewards, 4, offered=moves >= 0).optimal_value == 0
    for table in (moves, moves + (moves >= 0)):
        found = from_matlab(tmp_path, {"P": table, "R": rewards}, can_end=True)
        assert fingerprint(found) == fingerprint(env)
    assert abfsim.TabularMDP([[-1, -1]], [[0.2, 0.7]], 3, can_end=True).optimal_value == 0.7


@pytest.mark.parametrize("suffix", [".npz", ".mat"])
def test_arrays_with_other_names_are_read_by_naming_them(tmp_path, suffix):
    path, arrays = (
        tmp_path / f"model{suffix}",
        {"tx": P, "pay": R, "d_0": np.full(4, 0.25), "r": R + 1},
    )
    np.savez(path, **arrays) if suffix == ".npz" else scipy.io.savemat(path, arrays)
    env = abfsim.load_env(path, 3, transitions="tx", rewards="pay", initial="d_0")
    assert fingerprint(env) == fingerprint(abfsim.TabularMDP(P, R, 3, initial=arrays["d_0"]))
    for names in ({}, {"transitions": "xt"}):
        with pytest.raises(abfsim.InputError, match="tx, pay, d_0"):
            abfsim.load_env(path, 3, **names)


def test_other_names_for_a_models_columns(tmp_path):
    renamed = MODEL.replace("state,action,next_state", '"idstatefrom","idaction","idstateto"')
    assert renamed != MODEL
    one, other = (
        fingerprint(abfsim.load_env(written(tmp_path, text), 3)) for text in (MODEL, renamed)
    )
    both = "".join(f"{line},idaction\n" for line in MODEL.splitlines())
    assert one == other == fingerprint(abfsim.load_env(written(tmp_path, both), 3))


def test_a_default_start_from_which_nothing_can_be_gained_gets_a_note(tmp_path):
    rows = "broke,wait,broke,1,0\nrich,wait,rich,1,1\nrich,bet,broke,1,0\n"
    path = written(tmp_path, f"state,action,next_state,probability,reward\n{rows}")
    with pytest.warns(abfsim.InputNote, match="'broke' by default.*initial="):
        abfsim.load_env(path, 3)
    assert [abfsim.load_env(path, 3, initial=own).optimal_value for own in ("broke", "rich")] == [
        0,
        3,
    ]


def log_of(folder, rows, last="total_reward", quote="", **options):
    header = ",".join(
        f"{quote}{name}{quote}" for name in ("episode", "step", "state", "action", last)
    )
    return abfsim.load_log(written(folder, f"{header}\n" + rows.replace(" ", "\n")), **options)


@pytest.mark.parametrize(
    ("rows", "quote", "labels"),
    [
        ('1,1,"s","go",NA 1,2,"t",NA,5 2,1,"s","no",NA 2,2,"t",NA,2', '"', ("go", "no")),
        ('1,1,"s","NA",NA 1,2,NA,NA,5 2,1,"s","no",2', '"', ("NA", "no")),
        ("1,1,s,go,NA 1,2,t,NA,5 2,1,s,no,NA 2,2,t,NA,2", "", ("go", "no")),
        ("1,1,s,1,NA 1,2,t,NA,5 2,1,s,2,2", "", (1, 2)),
    ],
)
def test_a_missing_last_action_is_no_action(tmp_path, rows, quote, labels):
    log = log_of(tmp_path, rows, quote=quote)
    assert (log.horizon, log.action_labels, log.totals.tolist()) == (1, labels, [5, 2])


def test_na_can_be_an_action(tmp_path):
    assert log_of(tmp_path, "1,1,s,NA, 1,2,t,NA,5 2,1,s,EU, 2,2,s,NA,2").lengths.tolist() == [2, 2]
    doubtful = "1,1,s,EU, 1,2,t,NA,5 2,1,s,EU, 2,2,s,EU,2"
    with pytest.raises(abfsim.InputError, match="'NA' ends some episodes"):
        log_of(tmp_path, doubtful)
    assert log_of(tmp_path, doubtful, actions=["EU", "NA"]).lengths.tolist() == [2, 2]
    assert log_of(tmp_path, doubtful, actions=["EU"]).lengths.tolist() == [1, 2]


def test_a_quoted_header_alone_does_not_make_na_missing(tmp_path):
    log = log_of(tmp_path, "1,1,0,1, 1,2,1,NA, 1,3,0,EU,5", quote='"')
    assert log.action_labels == ("1", "EU", "NA")


def test_single_rewards_are_ignored_beside_totals(tmp_path):
    rows = "1,0,s,go,,1,1 1,1,t,go,3,2,2 ,,,,,3,3"
    assert log_of(tmp_path, rows, "total_reward,reward,reward").totals.tolist() == [3]


def test_single_rewards_are_added_up_and_doubtful_columns_are_named(tmp_path):
    costs = "1,0,s,go,-2 1,1,t,go,-2 2,0,s,go,-2"
    assert log_of(tmp_path, costs, "reward").totals.tolist() == [-4, -2]
    assert log_of(tmp_path, "1,0,s,go,1.5 1,1,t,go,2 1,2,u,,", "reward").totals.tolist() == [3.5]
    with pytest.warns(abfsim.InputNote, match="name the column reward"):
        assert log_of(tmp_path, costs).totals.tolist() == [-2, -2]
    steady = "1,0,s,go,3 1,1,t,go,3 2,0,s,go,7 2,1,s,go,7"
    with pytest.raises(abfsim.InputError, match="name the column total_reward"):
        log_of(tmp_path, steady, "reward")
    assert log_of(tmp_path, steady, "step_reward").totals.tolist() == [6, 14]
    with pytest.raises(abfsim.InputError, match="row 3, column reward: an empty cell"):
        log_of(tmp_path, "1,0,s,go,3 1,1,t,go, 1,2,s,go,7", "reward")


@pytest.mark.parametrize(
    "text", ["x,u,cost\n1,2,3\n", "episode,step,state,action,x,u,cost\n1,0,1,1,1,2,3\n"]
)
def test_a_missing_column_lists_those_found(tmp_path, text):
    with pytest.raises(abfsim.InputError, match=r"has .*x, u, cost"):
        abfsim.load_log(written(tmp_path, text))


def test_a_frame_and_a_parquet_file_read_like_the_table(tmp_path):
    pytest.importorskip("pyarrow")
    text = LOG.replace("service", "NA")
    frame = pandas.read_csv(io.StringIO(text), keep_default_na=False, na_values=[""])
    frame.to_parquet(tmp_path / "log.parquet")
    expected = log_content(abfsim.load_log(written(tmp_path, text), actions=["NA", "run"]))
    forms = (frame, frame.set_index(["episode", "step"]), frame.astype({"state": "category"}))
    for source in (*forms, frame.convert_dtypes(), tmp_path / "log.parquet"):
        assert log_content(abfsim.load_log(source)) == expected
    with pytest.raises(abfsim.InputError, match=r"bad\.parquet is damaged"):
        abfsim.load_log(written(tmp_path, text, "bad.parquet"))


def test_totals_keep_every_bit(tmp_path):
    log = abfsim.simulate_log(instances.tabular(noise="gaussian"), episodes=500)
    log.save(tmp_path / "log.csv")
    for source in (tmp_path / "log.csv", log.to_pandas()):
        assert np.array_equal(abfsim.load_log(source).totals, log.totals)
