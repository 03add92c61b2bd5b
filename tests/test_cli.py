"""The command line."""

import json

import pytest

import abfsim
from abfsim.algorithms.registry import ALGORITHMS
from abfsim.models.environments import ENVIRONMENTS
from tests.conftest import ROOT

RUN = "run --env random-linear --algo re-lsvi --episodes 100"


def test_run_prints_a_table_and_writes_a_plot_and_a_csv(cli, tmp_path):
    status, table, _ = cli(
        f"{RUN} --algo repo:eta_policy=10 --seeds 3 --diagnostics --out", tmp_path
    )
    assert status == 0
    assert all(word in table for word in ("±", "tail regret", "V*", "episodes/s", "eta_policy=10"))
    assert (tmp_path / "regret.png").read_bytes().startswith(b"\x89PNG")
    assert len(list(tmp_path.glob("diagnostics*.png"))) == 2
    rows = (tmp_path / "regret.csv").read_text().splitlines()
    assert len(rows) == 1 + 2 * 3 * len(abfsim.load(tmp_path)[0].episodes)


def test_json_holds_the_librarys_numbers(cli):
    (record,) = json.loads(cli(f"{RUN} --seeds 4, --json")[1])
    assert (
        record["regret"]
        == abfsim.run(abfsim.make_env("random-linear"), "re-lsvi", 100, [4]).regret[0, -1]
    )


def test_an_estimate_is_called_one(cli):
    table = cli(f"{RUN} --evaluate 0.5")[1]
    assert "estimated regret" in table
    assert "sampling error" in table


def test_list_shows_every_name(cli):
    listing = cli("list")[1]
    assert all(f"  {name} " in listing for name in [*ALGORITHMS, *ENVIRONMENTS])


def test_a_dry_run_writes_nothing(cli, tmp_path):
    status, text, meanwhile = cli(
        "study --dry-run --out", tmp_path / "out", ROOT / "examples/studies/first.toml"
    )
    assert (status, (tmp_path / "out").exists()) == (0, False)
    assert all(words in text for words in ("40 runs", "Time: about", "Memory: about"))
    assert "Compiling and timing" in meanwhile


def test_claims_draws_its_figures(cli, tmp_path, monkeypatch):
    monkeypatch.setattr("abfsim.studies.claims._OPTIMISM_EPISODES", 100)
    status, text, _ = cli("claims --episodes 200 --seeds 2 --out", tmp_path)
    assert (status, len(list(tmp_path.glob("*.png")))) == (0, 5)
    assert "repo:preset=practical,selector=argmax" in text


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("rnu", "Did you mean 'run'"),
        (f"{RUN} --algo reop", "Did you mean 'repo'"),
        (f"{RUN} --algo repo:tied", "expected key=value"),
        (f"{RUN} --episodes 0", "episodes must be a whole number"),
        (f"{RUN} --seeds many", "seeds must be a whole number"),
        (f"{RUN} --env gap:horizon=3 --horizon 4", "contradicts"),
        (f"{RUN} --env model.xlsx", "kind of model file"),
        ("run --env deepsea --algo re-lsvi:tied=true --episodes 5", "changes with the step"),
        ("run --env gap --algo re-lsvi", "--episodes"),
        ("report nowhere", "not a results folder"),
        ("study nowhere.toml --dry-run", "no such file"),
        ("offline nowhere.csv --algo parted:beta=1", "unknown parameter of parted"),
        ("scaling --algo repo --episodes 1e3 --sweep d", "unknown sweep"),
    ],
)
def test_bad_input_exits_with_2_and_one_message(cli, line, message):
    status, output, messages = cli(line)
    assert (status, output) == (2, "")
    assert message in messages
    assert messages.count("Error") == 1
