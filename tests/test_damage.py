"""Damaged or misplaced stored work, old or new, gets an error that names the file."""

import json
import re
import shutil
import tempfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import abfsim
from abfsim.storage.documents import read_document, write_document
from abfsim.storage.records import FORMAT
from abfsim_kernels.state import SHORTCUTS
from tests import released
from tests.released import CONTINUED, FORMAT_1, STORED
from tests.test_agents import play
from tests.test_folder import contents

FOLDERS = ("sampled", "diagnostics", "file")
AGENTS = ("planned", "warming", "counting", "many-states", "bounded")
BOTH_FORMATS = pytest.mark.parametrize("version", [1, FORMAT])


def load_agent(path):
    return abfsim.load_agent(path, released.tiles() if "bounded" in path.name else None)


@pytest.fixture(scope="module")
def originals(tmp_path_factory):
    """The same folders and agents in each format."""
    today = tmp_path_factory.mktemp("today")
    for name in FOLDERS:
        abfsim.run_study(released.experiments(name, STORED), today / name)
    for name in AGENTS:
        load_agent(FORMAT_1 / f"agent-{name}.npz").save(today / f"agent-{name}.npz")
    return {1: FORMAT_1, FORMAT: today}


class Copy:
    """Of a stored folder or agent, to damage and then use."""

    def __init__(self, root, name, target):
        self.name, self.is_agent = name, name in AGENTS
        if self.is_agent:
            self.path = Path(shutil.copy(root / f"agent-{name}.npz", target))
        else:
            self.path = Path(shutil.copytree(root / name, Path(target) / name))

    def file(self, pattern="*/seed-0.npz"):
        return self.path if self.is_agent else min(self.path.glob(f"runs/{pattern}"))

    def use(self, file):
        if self.is_agent:
            return np.concatenate(play(load_agent(self.path), 2))
        place = list(json.loads((self.path / "abfsim.json").read_text())["experiments"])
        build, algorithm, options = released.FOLDERS[self.name][place.index(file.parent.name)]
        return abfsim.run(build(), algorithm, CONTINUED, out=self.path, **options).regret

    def assert_refused(self, file, cause=""):
        before = file.read_bytes()
        with pytest.raises(abfsim.InputError, match=f"{re.escape(str(file))}.*{cause}"):
            self.use(file)
        assert file.read_bytes() == before


def arrays_of(path):
    with np.load(path) as stored:
        arrays = dict(stored)
    packed = arrays.pop("state.packed", np.empty((), []))
    return arrays | {f"state.{name}": packed[name] for name in packed.dtype.names}


def rewrite(path, arrays):
    """As a program that knows the packing, and not the checksums, would."""
    state = {name[6:]: array for name, array in arrays.items() if name.startswith("state.")}
    packed = np.empty((), [(name, array.dtype, array.shape) for name, array in state.items()])
    packed[()] = tuple(state.values())
    rest = {name: array for name, array in arrays.items() if not name.startswith("state.")}
    np.savez(path, **rest, **{"state.packed": packed})


def change(path, ending, changed):
    """Change or, where `changed` gives None, remove the array whose name ends so."""
    arrays = arrays_of(path)
    (name,) = (name for name in arrays if name.endswith(ending))
    arrays[name] = changed(arrays[name])
    rewrite(path, {name: array for name, array in arrays.items() if array is not None})


@BOTH_FORMATS
@pytest.mark.parametrize("name", ["file", "planned"])
def test_rewriting_alone_is_no_damage(originals, version, name, tmp_path):
    (tmp_path / "other").mkdir()
    copy, other = (Copy(originals[version], name, own) for own in (tmp_path, tmp_path / "other"))
    rewrite(copy.file(), arrays_of(copy.file()))
    assert np.array_equal(copy.use(copy.file()), other.use(other.file()))


@BOTH_FORMATS
def test_another_seeds_checkpoint(originals, version, tmp_path):
    copy = Copy(originals[version], "file", tmp_path)
    file = copy.file("re-lsvi*/seed-1.npz")
    shutil.copy(file.with_name("seed-0.npz"), file)
    copy.assert_refused(file, "seed")
    with pytest.raises(abfsim.InputError, match=r"seed-1\.npz"):
        abfsim.load(copy.path)


@BOTH_FORMATS
@pytest.mark.parametrize(
    ("source", "target"),
    [
        ("diagnostics/runs/repo-warmup-150*", "repo-selector*"),  # the same shapes
        ("diagnostics/runs/repo-selector*", "mine*"),
        ("sampled/runs/re-lsvi-random-linear*", "mine*"),  # a larger model
        ("file/runs/re-lsvi*", "re-lsvi-segments*"),
    ],
)
def test_another_experiments_checkpoint(originals, version, source, target, tmp_path):
    copy = Copy(originals[version], "diagnostics", tmp_path)
    file = copy.file(f"{target}/seed-0.npz")
    shutil.copy(min(originals[version].glob(f"{source}/seed-0.npz")), file)
    copy.assert_refused(file)
    # Format 1 names no experiment, so only a run can tell another folder's of the same sizes.
    if version > 1 or not source.startswith("file"):
        with pytest.raises(abfsim.InputError, match=re.escape(file.name)):
            abfsim.load(copy.path)


NAMED_DAMAGE = {
    "a transposed array": ("dynamics.psi", np.transpose),
    "a transposed root": ("rewards.covariance.root", lambda root: root.swapaxes(1, -1)),
    "an index out of range": ("rewards.order", lambda order: order + 10**6),
    "a missing array": ("rewards.estimate", lambda _: None),
    "a NaN": ("rewards.estimate", lambda estimate: estimate * np.nan),
}


@BOTH_FORMATS
@pytest.mark.parametrize("name", ["sampled", "planned"])
@pytest.mark.parametrize("damage", NAMED_DAMAGE)
def test_a_damaged_state(originals, version, name, damage, tmp_path):
    copy = Copy(originals[version], name, tmp_path)
    file = copy.file("re-lsvi-random-linear*/seed-0.npz")
    change(file, *NAMED_DAMAGE[damage])
    copy.assert_refused(file)


@BOTH_FORMATS
@pytest.mark.parametrize(
    ("name", "array", "changed"),
    [
        ("file", "world.start", lambda start: start + 3),
        ("counting", "dynamics.successors", lambda states: states + 11),
        ("planned", "forecast.chosen", lambda member: member - 27),
        ("file", "regret", lambda _: None),
        ("file", "policy", np.transpose),
        ("file", "run", lambda header: np.array(header.item()[:-2])),
        ("planned", "agent", lambda header: np.array(header.item()[:-2])),
    ],
)
def test_a_damaged_index_curve_or_header(originals, version, name, array, changed, tmp_path):
    copy = Copy(originals[version], name, tmp_path)
    change(copy.file(), array, changed)
    copy.assert_refused(copy.file())


@BOTH_FORMATS
@pytest.mark.parametrize("name", ["planned", "counting", "many-states"])
@pytest.mark.parametrize("cut", [np.s_[:-1], np.s_[:, :-1], np.s_[:, :, :-1]])
def test_an_agent_whose_features_were_cut(originals, version, name, cut, tmp_path):
    copy = Copy(originals[version], name, tmp_path)
    arrays = arrays_of(copy.path)
    rewrite(copy.path, arrays | {"features": arrays["features"][cut]})
    copy.assert_refused(copy.path)


def with_entry(array, place, value):
    changed = array.copy()
    changed.flat[place % array.size] = value
    return changed


def damages(array):
    """Changes to one array that no valid file could show."""
    ways = [st.just(array[None]), st.just(array.astype(complex))]
    if array.ndim and array.size:
        ways += [st.just(array[..., 1:]), st.just(np.concatenate([array, array]))]
    if array.shape != array.T.shape:
        ways.append(st.just(array.T))
    if array.size and array.dtype.kind == "i":
        limits = np.iinfo(array.dtype)
        wild = st.sampled_from([limits.min, limits.max])
        ways.append(st.builds(with_entry, st.just(array), st.integers(0, 999), wild))
    return st.none() | st.one_of(ways)


def draw_copy(data, root, scratch):
    copy = Copy(root, data.draw(st.sampled_from(FOLDERS + AGENTS)), scratch)
    files = [copy.path] if copy.is_agent else sorted(copy.path.glob("runs/*/seed-0.npz"))
    return copy, data.draw(st.sampled_from(files))


@BOTH_FORMATS
@settings(max_examples=150)
@given(data=st.data())
def test_any_misshapen_array_is_refused(originals, version, data):
    with tempfile.TemporaryDirectory() as scratch:
        copy, file = draw_copy(data, originals[version], scratch)
        arrays = arrays_of(file)
        name = data.draw(st.sampled_from(sorted(arrays.keys() - {"run", "agent"})))
        arrays[name] = data.draw(damages(arrays[name]))
        rewrite(file, {name: array for name, array in arrays.items() if array is not None})
        copy.assert_refused(file)


@settings(max_examples=150)
@given(data=st.data())
def test_a_state_is_checked_even_where_its_checksum_is_right(originals, data):
    with tempfile.TemporaryDirectory() as scratch:
        copy, file = draw_copy(data, originals[FORMAT], scratch)
        kind = "agent" if copy.is_agent else "run"
        document = read_document(file, kind)
        name = data.draw(st.sampled_from(sorted(document.state)))
        if (damaged := data.draw(damages(document.state.pop(name)))) is not None:
            document.state[name] = damaged
        else:  # a state with no shortcut at all is whole
            assume(not name.startswith(SHORTCUTS))
        write_document(file, kind, document)
        copy.assert_refused(file)


def test_a_counter_that_would_overflow_is_refused(originals, tmp_path):
    copy = Copy(originals[FORMAT], "counting", tmp_path)
    document = read_document(copy.path, "agent")
    document.state["learner.schedule.epochs"] = np.array([2**63 - 1])
    write_document(copy.path, "agent", document)
    copy.assert_refused(copy.path)


@BOTH_FORMATS
@settings(max_examples=60)
@given(data=st.data())
def test_a_changed_byte_is_refused_or_changes_nothing(originals, version, data):
    with tempfile.TemporaryDirectory() as scratch, tempfile.TemporaryDirectory() as other:
        copy, file = draw_copy(data, originals[version], scratch)
        content = bytearray(file.read_bytes())
        content[data.draw(st.integers(-len(content), -1))] ^= data.draw(st.integers(1, 255))
        file.write_bytes(content)
        try:
            outcome = copy.use(file)
        except abfsim.InputError as error:
            outcome = str(error)
        if isinstance(outcome, str):
            assert str(file) in outcome
        else:
            assert np.array_equal(outcome, Copy(originals[version], copy.name, other).use(file))


def places(content, path=()):
    for key, inner in content.items() if isinstance(content, dict) else enumerate(content):
        yield (*path, key)
        if isinstance(inner, dict | list):
            yield from places(inner, (*path, key))


@BOTH_FORMATS
@settings(max_examples=100)
@given(data=st.data())
def test_a_manifest_with_a_wrong_entry_is_named_or_still_usable(originals, version, data):
    with tempfile.TemporaryDirectory() as scratch:
        folder = Copy(originals[version], "file", scratch).path
        owner = content = json.loads((folder / "abfsim.json").read_text())
        *outer, key = data.draw(st.sampled_from(list(places(content))))
        for step in outer:
            owner = owner[step]
        owner[key] = data.draw(st.sampled_from([None, -1, 0.5, "text", [], [[]], {}, ...]))
        if owner[key] is ...:
            del owner[key]
        (folder / "abfsim.json").write_text(json.dumps(content))
        before = contents(folder)
        try:
            outcome = [repr(result) for result in abfsim.load(folder)]
        except abfsim.InputError as error:
            outcome = str(error)
        assert isinstance(outcome, list) or str(folder) in outcome
        assert contents(folder) == before


@pytest.mark.parametrize("content", ['{"format": 1, "tri', "[]", '{"format": 2, "trials": 3}'])
def test_a_damaged_search_is_named(content, tmp_path):
    folder = shutil.copytree(FORMAT_1 / "tuning", tmp_path / "tuning")
    (folder / "tuning/trials.json").write_text(content)
    with pytest.raises(abfsim.InputError, match=r"trials\.json is damaged"):
        released.tune(folder, 4)
