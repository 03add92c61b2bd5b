"""Stored work goes on with its own values under a later version, which this test writes."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import abfsim
from tests import released
from tests.conftest import ROOT
from tests.lockstep import assert_close
from tests.released import CONTINUED, FORMAT_1, STORED
from tests.test_agents import play

FOLDERS = ("sampled", "diagnostics", "features")
AGENTS = ("re-lsvi", "repo", "repo-tabular")

# A new parameter whose default changes what is played, and three changed defaults.
EDITS = [
    (
        "learners/parameters.py",
        "    warmup: int =",
        '    gain: float = _parameter(1.0, _scale, "a factor on the noise")\n    warmup: int =',
    ),
    ("learners/betas.py", "Rule(beta_r, ", "Rule(beta_r * parameters.gain, "),
    (
        "algorithms/relsvi.py",
        "    segments: int | str = 1\n    hold: float | None = None",
        "    segments: int | str = 1\n    hold: float | None = None\n    gain: float = 3",
    ),
    ("learners/defaults.py", '{"spread_factor": 0.2', '{"spread_factor": 0.4'),
    ("learners/defaults.py", '"ridge_r": 1.0', '"ridge_r": 0.3'),
    ("learners/defaults.py", "0.0005 / v.known.dim", "0.5 / v.known.dim"),
]


def store(folder, version):
    if version == 1:
        shutil.copytree(FORMAT_1, folder)
        return
    for name in FOLDERS:
        abfsim.run_study(released.experiments(name, STORED), folder / name)
    for name in AGENTS:
        abfsim.load_agent(FORMAT_1 / f"agent-{name}.npz").save(folder / f"agent-{name}.npz")
    released.tune(folder / "tuning", 3)


def continue_all(folder):
    outcome = {}
    for name in FOLDERS:
        results = abfsim.run_study(released.experiments(name, CONTINUED), folder / name)
        outcome[name] = [(r.parameters, np.ravel(r.regret).tolist()) for r in results]
    for name in AGENTS:
        agent = abfsim.load_agent(folder / f"agent-{name}.npz")
        outcome[name] = [(agent.parameters, np.concatenate(play(agent, 5, seed=1)).tolist())]
    tuning = released.tune(folder / "tuning", 4)
    outcome["tuning"] = [(tuning.default.parameters, [trial["value"] for trial in tuning.trials])]
    return outcome


def fresh_regrets():
    return [abfsim.run(released.linear(), name, STORED).regret[0, -1] for name in AGENTS[:2]]


@pytest.mark.process
@pytest.mark.parametrize("version", [1, 4])
def test_a_new_parameter_and_changed_defaults_leave_stored_work_alone(version, tmp_path):
    shutil.copytree(ROOT / "abfsim", tmp_path / "abfsim")
    for name, old, new in EDITS:
        text = (tmp_path / "abfsim" / name).read_text("utf-8")
        assert text.count(old) == 1
        (tmp_path / "abfsim" / name).write_text(text.replace(old, new), "utf-8")
    store(tmp_path / "stored", version)
    expected = continue_all(Path(shutil.copytree(tmp_path / "stored", tmp_path / "copy")))
    variables = os.environ | {"PYTHONPATH": str(ROOT)}
    command = [sys.executable, "-m", __name__]
    later = subprocess.run(command, cwd=tmp_path, env=variables, stdout=subprocess.PIPE, check=True)
    continued, fresh = json.loads(later.stdout)
    assert (np.array(fresh) != fresh_regrets()).all()
    for name, own in expected.items():
        for (parameters, played), (reported, replayed) in zip(own, continued[name], strict=True):
            assert reported.pop("gain", 1.0) == 1.0
            assert reported == parameters
            assert_close(replayed, played)


def test_a_value_that_the_user_chose_is_never_taken_for_a_default(tmp_path):
    for stored, asked in (("repo:ridge_p=0.1", "repo"), ("repo", "repo:ridge_p=0.1")):
        abfsim.run(released.table(), stored, 10, out=tmp_path / str(len(stored)))
        with pytest.raises(abfsim.InputError, match=r"ridge_p is \S+ there and \S+ here"):
            abfsim.run(released.table(), asked, 20, out=tmp_path / str(len(stored)))


if __name__ == "__main__":
    print(json.dumps([continue_all(Path("stored")), fresh_regrets()]))
