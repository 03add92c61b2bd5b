"""Models and logs as people save them."""

import io
import random
import zipfile

import numpy as np
import pytest
import scipy.io
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st

import abfsim
from abfsim.files.cells import parse_number
from tests import instances
from tests.conftest import ROOT
from tests.instances import fingerprint
from tests.test_models import P, R

MODEL = (ROOT / "examples/data/machine.csv").read_text().replace("worn", "usé")
LOG = """episode,step,state,action,total_reward
1,0,new,run,
1,1,usé,service,8.5
2,0,new,run,
2,1,new,run,
2,2,usé,run,27
10,0,usé,run,-0.25
"""


def cells(text):
    return [line.split(",") for line in text.splitlines()]


def joined(rows, delimiter=","):
    return "".join(delimiter.join(row) + "\n" for row in rows)


DISGUISES = {
    "byte-order mark": lambda text: text.encode("utf-8-sig"),
    "UTF-16": lambda text: text.encode("utf-16"),
    "UTF-16 without a mark": lambda text: text.encode("utf-16-le"),
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "tabs": lambda text: text.replace(",", "\t"),
    "decimal commas": lambda text: text.replace(",", ";").replace(".", ","),
    "header case": lambda text: joined(
        [[c.upper().replace("_", " ") for c in cells(text)[0]], *cells(text)[1:]]
    ),
    "column order": lambda text: joined(row[::-1] for row in cells(text)),
    "spaces": lambda text: text.replace(",", " ,  "),
    "quotes": lambda text: joined([f'"{cell}"' for cell in row] for row in cells(text)),
    "extra column": lambda text: joined(["note", *row] for row in cells(text)),
    "empty rows": lambda text: text.replace("\n", "\n\n,,,,\n"),
    "title": lambda text: f"My state, as of today\n\n{text}",
    "row order": lambda text: joined(cells(text)[:2] + cells(text)[:1:-1]),
    "trailing delimiter": lambda text: text.replace("\n", ",\n"),
}


def written(folder, content, name="file.csv"):
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder / name


def log_content(log):
    return log.to_pandas().to_dict("list")


def test_the_clean_files(tmp_path):
    env = abfsim.load_env(written(tmp_path, MODEL), horizon=2)
    assert env.state_labels == ("failing", "new", "scrapped", "usé")
    assert env.optimal_value == pytest.approx(10 + 0.7 * 10 + 0.3 * 6.6)
    assert env.offered[0, 1].tolist() == [True, False]
    log = abfsim.load_log(written(tmp_path, LOG))
    assert (log.lengths.tolist(), log.totals.tolist(), log.horizon) == (
        [2, 3, 1],
        [8.5, 27, -0.25],
        3,
    )


@pytest.mark.parametrize("disguise", DISGUISES)
def test_files_as_people_save_them_read_like_clean_ones(tmp_path, disguise):
    clean, saved = (
        written(tmp_path, c, n)
        for c, n in ((MODEL, "a.csv"), (DISGUISES[disguise](MODEL), "b.csv"))
    )
    assert fingerprint(abfsim.load_env(saved, 3)) == fingerprint(abfsim.load_env(clean, 3))
    clean, saved = (
        written(tmp_path, c, n) for c, n in ((LOG, "a.csv"), (DISGUISES[disguise](LOG), "b.csv"))
    )
    assert log_content(abfsim.load_log(saved)) == log_content(abfsim.load_log(clean))


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("0.7,", "70%,"),
        ("0.75", "3/4"),
        ("-20", "−2e1"),
        ("false", "No"),
        ("new,run,new,0.7,10,false", "new,run,new,0.35,10,\nnew,run,new,0.35,10,0"),
    ],
)
def test_other_spellings_in_a_model(tmp_path, old, new):
    clean = fingerprint(abfsim.load_env(written(tmp_path, MODEL), 3))
    assert fingerprint(abfsim.load_env(written(tmp_path, MODEL.replace(old, new)), 3)) == clean


@pytest.mark.parametrize(
    "text",
    [
        LOG.replace("1,0,new,run,", "1,0,new,run,8.5"),
        LOG.replace("run,\n", "run,0\n"),
        LOG.replace("run,\n", "run,NA\n"),
        LOG.replace(",2,", ",3,").replace(",1,", ",2,").replace(",0,", ",1,"),
        LOG.replace("run,-0.25", "run,\n10,1,new,,-0.25"),
    ],
)
def test_other_ways_to_write_a_log(tmp_path, text):
    clean = log_content(abfsim.load_log(written(tmp_path, LOG)))
    loaded = log_content(abfsim.load_log(written(tmp_path, text)))
    first_step = int(",3," in text)
    assert loaded == clean | {"step": [step + first_step for step in clean["step"]]}
    fit = abfsim.fit_offline(abfsim.load_log(tmp_path / "file.csv"))
    assert fit.to_pandas().step.min() == first_step


@pytest.mark.parametrize("labels", [("01", "1"), ("1", "001"), ("α", "€5")])
def test_labels_are_kept_as_written(tmp_path, labels):
    text = LOG.replace("new", labels[0]).replace("usé", labels[1])
    assert set(abfsim.load_log(written(tmp_path, text)).state_labels) == set(labels)


@pytest.mark.parametrize("twin", ["Run", "run.", "ｒｕｎ"])
def test_labels_that_look_alike_get_a_note(tmp_path, twin):
    with pytest.warns(abfsim.InputNote, match="are taken to be different"):
        abfsim.load_log(written(tmp_path, LOG.replace("run", twin, 1)))


def table_of(env, base, with_steps):
    rows = [
        (
            step + base,
            state + base,
            action + base,
            following + base,
            p,
            env.rewards[step, state, action],
        )
        for (step, state, action, following), p in np.ndenumerate(env.transitions)
        if p > 0 and (with_steps or step == 0)
    ]
    lines = [["step", "state", "action", "next_state", "probability", "reward"], *rows]
    return [[str(cell) for cell in line[0 if with_steps else 1 :]] for line in lines]


@given(
    st.integers(1, 5), st.integers(1, 3), st.integers(0, 99), st.sampled_from([0, 1]), st.booleans()
)
def test_any_table_survives_a_file(tmp_path_factory, states, actions, seed, base, with_steps):
    env = instances.tabular(states, actions, 3, seed)
    if with_steps:
        env = abfsim.make_env("deepsea", size=states, seed=seed)
    header, *rows = table_of(env, base, with_steps)
    random.Random(seed).shuffle(rows)
    path = written(tmp_path_factory.mktemp("table"), joined([header, *rows]))
    loaded = abfsim.load_env(path, env.horizon, initial=base)
    assert list(loaded.state_labels) == list(range(base, states + base))
    np.testing.assert_allclose(loaded.transitions, env.transitions, atol=1e-15)
    assert loaded.optimal_value == pytest.approx(env.optimal_value)


@given(st.integers(0, 99), st.sampled_from([",", "\t", ";"]))
def test_any_log_survives_a_file_in_any_order(tmp_path_factory, seed, delimiter):
    log, path = (
        abfsim.simulate_log(instances.ending(), episodes=12, seed=seed),
        tmp_path_factory.mktemp("log"),
    )
    log.save(path / "log.csv")
    header, *rows = cells((path / "log.csv").read_text())
    random.Random(seed).shuffle(rows)
    loaded = abfsim.load_log(
        written(path, joined([header, *rows], delimiter)), 4, states=4, actions=3
    )
    for name in ("states", "actions", "lengths", "totals"):
        np.testing.assert_allclose(getattr(loaded, name), getattr(log, name), rtol=1e-12)


@given(st.floats(allow_nan=False, allow_infinity=False))
def test_numbers_keep_every_bit(value):
    assert (
        parse_number(repr(value), ".") == parse_number(repr(value).replace(".", ","), ",") == value
    )


@given(st.data())
def test_damage_to_a_file_gives_a_result_or_a_message_with_its_name(tmp_path_factory, data):
    folder = tmp_path_factory.mktemp("damage")
    for text, read in ((MODEL, lambda path: abfsim.load_env(path, 3)), (LOG, abfsim.load_log)):
        first = data.draw(st.integers(0, len(text)))
        inserted = data.draw(st.text('\n\r\t,;"019.e-%/x \0', max_size=5))
        path = written(
            folder, text[:first] + inserted + text[first + data.draw(st.integers(0, 9)) :]
        )
        try:
            loaded = read(path)
        except (abfsim.InputError, abfsim.InputNote) as error:
            assert "file.csv" in str(error)
        else:
            assert np.isfinite(loaded.optimal_value if text is MODEL else loaded.totals).all()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("0.6", "six", "row 4, column probability: 'six' is not a finite number"),
        ("0.6", "60", "row 4, column probability: '60' is above 1"),
        ("0.6", "-0.6", "row 4, column probability: '-0.6' is negative"),
        ("0.6", "0.5", "rows 4, 5, column probability: state 'usé', action 'run' sums to 0.9"),
        ("0.6", "0,6", "row 4: there are more cells than the header"),
        ("0.7", "0,7", "row 2: there are more cells than the header"),
        ("0.6", '"0,6"', "row 4, column probability: '0,6' has a decimal comma"),
        (",7,", ",,", "row 4, column reward: an empty cell"),
        (",7,", ",inf,", "row 4, column reward: 'inf'"),
        (",true", ",false", "row 8, column next_state: 'scrapped' has no rows of its own"),
        (",true", ",maybe", "row 8, column terminal: 'maybe'"),
        ("new", "n\0e", "is not text"),
        ("probability", "p", "row 1: the header lacks the column probability"),
        ("terminal", "Reward", "has reward twice"),
        ("usé,service", '"usé,service', "row 6: a quotation mark is never closed"),
    ],
)
def test_errors_in_a_model_name_file_row_and_column(tmp_path, old, new, message):
    with pytest.raises(abfsim.InputError, match=f"file.csv.*{message}"):
        abfsim.load_env(written(tmp_path, MODEL.replace(old, new, 1)), 3)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("2,1,", "2,0,", "column step: '0' is repeated"),
        ("2,1,new,run,\n", "", "row 5, column step: '2' is in an episode that lacks step 1"),
        ("2,1,", "2,1.5,", "row 5, column step: '1.5' is not a whole number"),
        ("2,2,", "2,1000000000000,", "beyond the limit of 100,000 steps"),
        (
            LOG[LOG.index("1,0") :],
            "1,0,a,b,0\n1,1,a,b,-5\n2,0,a,b,0\n2,1,a,b,\n",
            "row 5.*without a total",
        ),
        (",27", ",", "row 6, column total_reward: an empty cell leaves its episode without"),
        ("2,1,new,run,", "2,1,new,run,3", "row 5, column total_reward: '3' differs"),
        ("2,1,new,run", "2,1,new,", "row 5, column action"),
        ("2,1,new", ",1,new", "row 5, column episode"),
        (LOG[LOG.index("8.5") :], '"1,234"\n', "could be a decimal or a number of thousands"),
        (LOG[LOG.index("1,0") :], "", "a header and no rows"),
    ],
)
def test_errors_in_a_log_name_file_row_and_column(tmp_path, old, new, message):
    with pytest.raises(abfsim.InputError, match=f"file.csv.*{message}"):
        abfsim.load_log(written(tmp_path, LOG.replace(old, new, 1)))


def test_a_huge_number_is_a_label_and_no_index(tmp_path):
    text = (
        "state,action,next_state,probability,reward\n0,0,1000000000000,1,0\n1000000000000,0,0,1,1"
    )
    assert abfsim.load_env(written(tmp_path, text), 4).state_labels == (0, 10**12)


def test_labels_that_look_like_missing_values_or_formulas_stay_text(tmp_path):
    log = abfsim.load_log(written(tmp_path, LOG.replace("new", "NA").replace("usé", "=1+1")))
    log.save(tmp_path / "again.csv")
    assert ",'=1+1," in (tmp_path / "again.csv").read_text()
    assert abfsim.load_log(tmp_path / "again.csv").state_labels == ("=1+1", "NA")


def cell_array(matrices):
    array = np.empty((1, len(matrices)), object)
    for place, matrix in enumerate(matrices):
        array[0, place] = matrix
    return array


@pytest.mark.parametrize(
    ("suffix", "variables"),
    [
        (".npz", {"transitions": P, "rewards": R}),
        (".npz", {"P": P.transpose(1, 0, 2), "R": R, "layout": "ass"}),
        (".mat", {"P": P, "R": R, "initial": [1.0, 0, 0, 0]}),
        (".mat", {"P": P.transpose(0, 2, 1), "R": R, "layout": "ssa"}),
        (".mat", {"P": cell_array([P[:, 0], P[:, 1]]), "R": R}),
        (".mat", {"P": cell_array([scipy.sparse.csc_matrix(P[:, a]) for a in (0, 1)]), "R": R}),
    ],
)
def test_array_files(tmp_path, suffix, variables):
    path, variables = tmp_path / f"model{suffix}", variables | {"horizon": 3}
    if suffix == ".mat":
        scipy.io.savemat(path, variables, do_compression=True)
    else:
        np.savez(path, **variables)
    assert fingerprint(abfsim.load_env(path)) == fingerprint(abfsim.TabularMDP(P, R, 3))


def test_a_linear_model_from_matlab(tmp_path):
    env = instances.stationary_linear()
    scipy.io.savemat(
        tmp_path / "m.mat", {"features": env.features, "psi": env.psi[0], "theta": env.theta[0]}
    )
    assert fingerprint(abfsim.load_env(tmp_path / "m.mat", 4)) == fingerprint(env)


def test_array_files_that_are_refused(tmp_path):
    def refused(name, message):
        with pytest.raises(abfsim.InputError, match=f"{name}.*{message}"):
            abfsim.load_env(tmp_path / name, 3)

    np.savez(tmp_path / "objects.npz", P=np.array([P, None], object), R=R)
    refused("objects.npz", "pickled object array")
    np.savez(tmp_path / "layout.npz", P=P.transpose(1, 0, 2), R=R)
    refused("layout.npz", "pass layout='ass'")
    np.savez(tmp_path / "half.npz", P=P)
    refused("half.npz", "needs transitions and rewards")
    scipy.io.savemat(tmp_path / "start.mat", {"P": P, "R": R, "initial": 1})
    refused("start.mat", "may count from 1")
    written(tmp_path, "# Created by Octave 8.2.0\n# name: P\n# type: matrix\n", "octave.mat")
    refused("octave.mat", "Octave.*-v7")
    for name in ("text.npz", "text.mat"):
        written(tmp_path, MODEL, name)
        refused(name, "damaged")
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(
        header, {"descr": "<f8", "fortran_order": False, "shape": (10**11,)}
    )
    with zipfile.ZipFile(tmp_path / "bomb.npz", "w") as archive:
        archive.writestr("P.npy", header.getvalue())
    refused("bomb.npz", "unpacks to 800 GB")


@given(
    st.lists(st.text("aéßñ€œüÃ©Ж中", min_size=1, max_size=4), min_size=1, max_size=3, unique=True)
)
def test_valid_utf_8_is_never_read_as_another_encoding(tmp_path_factory, names):
    rows = "".join(f"s,{name},s,1,0\n" for name in names)
    path = tmp_path_factory.mktemp("text") / "model.csv"
    path.write_text(f"state,action,next_state,probability,reward\n{rows}", "utf-8")
    assert set(abfsim.load_env(path, 1).action_labels) == set(names)


@pytest.mark.parametrize(
    ("encoding", "good", "bad"),
    [("cp1252", "neuf", "usé"), ("cp1251", "исправен", "сломан"), ("gbk", "正常", "故障")],
)
def test_a_code_page_is_refused_until_it_is_named(encoding, good, bad, tmp_path, cli):
    model = f"state,action,next_state,probability,reward\n{good},x,{bad},1,1\n{bad},x,{good},1,0\n"
    log = f"episode,step,state,action,reward\n0,0,{good},x,1\n0,1,{bad},x,0\n1,0,{bad},x,0\n"
    for read, text in ((abfsim.load_env, model), (abfsim.load_log, log)):
        path = written(tmp_path, text.encode(encoding))
        with pytest.raises(abfsim.InputError, match="code page: encoding=cp1252"):
            read(path, 2)
        assert set(read(path, 2, encoding=encoding).state_labels) == {good, bad}
        for wrong in ("utf-8", "no-such-page"):
            with pytest.raises(abfsim.InputError, match=f"is not text in {wrong}"):
                read(path, 2, encoding=wrong)
    assert good in cli("offline", path, "--encoding", encoding)[1]
