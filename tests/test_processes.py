"""What only real processes can show: kills, Ctrl-C, a Dask cluster, and installation."""

import contextlib
import functools
import json
import os
import pickle
import random
import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

import abfsim
from tests.conftest import COMMAND, ROOT
from tests.test_run import assert_same

pytestmark = [pytest.mark.process, pytest.mark.skipif(os.name != "posix", reason="uses signals")]

STUDY = """
env = "random-linear:horizon=7"
algo = ["re-lsvi:hold={hold}", "repo:hold={hold}"]
episodes = {episodes}
seeds = 2
blocks = "{blocks}"
"""


def wait_for(condition, seconds=180):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "the other process made no progress"
        time.sleep(0.01)


def stamps(folder):
    return {path: path.stat().st_mtime_ns for path in folder.glob("runs/*/seed-*.npz")}


@contextlib.contextmanager
def started(*arguments, **options):
    with subprocess.Popen(list(map(str, arguments)), text=True, **options) as process:
        try:
            yield process
        finally:
            process.kill()


# A `hold`, and the factor on the episodes. Under HELD nearly every moment lies inside a long block,
# which is played exactly.
PLAIN, HELD, FLOWS = (0, 1), (30, 150), (0.05, 10**9)


def study_command(tmp_path, episodes, hold=0):
    blocks = "flows" if hold == FLOWS[0] else "exact"
    (tmp_path / "study.toml").write_text(STUDY.format(episodes=episodes, hold=hold, blocks=blocks))
    options = ["--checkpoint-seconds", "0.02", "--no-report", "--out", tmp_path / "out"]
    return [*COMMAND, "study", tmp_path / "study.toml", *options]


def assert_undisturbed(tmp_path):
    expected = abfsim.run_study(tmp_path / "study.toml")
    for stored, fresh in zip(abfsim.load(tmp_path / "out"), expected, strict=True):
        assert stored.finished
        assert_same(stored, fresh)


@pytest.mark.parametrize("kills", [2, pytest.param(20, marks=pytest.mark.slow)])
@pytest.mark.parametrize(("hold", "factor"), [PLAIN, HELD, FLOWS])
def test_kills_at_random_moments_change_nothing(tmp_path, kills, hold, factor):
    command = study_command(tmp_path, 15_000 * kills * factor, hold)
    out, rng = tmp_path / "out", random.Random(0)
    for _ in range(kills):
        before = stamps(out)
        with started(*command) as process:
            wait_for(lambda before=before: stamps(out) != before or process.poll() is not None)
            time.sleep(rng.uniform(0, 0.08))
    assert not all(result.finished for result in abfsim.load(out))
    subprocess.run(command, check=True)
    assert_undisturbed(tmp_path)
    assert not list(out.rglob("*draft"))


@pytest.mark.parametrize("hold", [0, 10**6])
def test_ctrl_c_saves_and_exits(tmp_path, hold):
    command = study_command(tmp_path, 10**15 if hold else 10**9, hold)
    # A shell's background job ignores Ctrl-C, and the command would inherit that from the tests.
    listen = functools.partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    with started(*command, "--workers", 4, stderr=subprocess.PIPE, preexec_fn=listen) as process:
        wait_for(lambda: len(stamps(tmp_path / "out")) == 4)
        process.send_signal(signal.SIGINT)
        messages = process.communicate(timeout=60)[1]
    assert process.returncode == 130
    assert "Interrupted" in messages
    assert "Traceback" not in messages
    assert all(
        len(result.seeds) == 2 and not result.finished for result in abfsim.load(tmp_path / "out")
    )


@pytest.fixture
def cluster(tmp_path):
    """A Dask scheduler on loopback, and a way to add workers that share no folder with us."""
    pytest.importorskip("distributed")
    dask, contact = [sys.executable, "-m", "dask"], tmp_path / "contact"
    (elsewhere := tmp_path / "far").mkdir()
    quiet = {"stderr": subprocess.DEVNULL, "cwd": elsewhere}
    loopback = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    with contextlib.ExitStack() as stack:
        command = [*dask, "scheduler", *loopback, "--port", 0, "--scheduler-file", contact]
        scheduler = stack.enter_context(started(*command, **quiet))
        wait_for(lambda: contact.exists() and contact.read_text().strip().endswith("}"))
        address = json.loads(contact.read_text())["address"]
        worker = [*dask, "worker", address, *loopback, "--nthreads", 1, "--no-nanny"]
        worker += ["--local-directory", elsewhere]
        yield SimpleNamespace(
            scheduler=scheduler,
            address=address,
            add_worker=lambda: stack.enter_context(started(*worker, **quiet)),
        )
    assert not list(elsewhere.rglob("*.npz"))


@pytest.mark.parametrize(
    ("hold", "factor"), [pytest.param(*PLAIN, marks=pytest.mark.slow), HELD, FLOWS]
)
def test_a_dask_cluster_survives_a_killed_worker(cluster, tmp_path, hold, factor):
    workers = [cluster.add_worker() for _ in range(2)]
    command = study_command(tmp_path, 35_000 * factor, hold)
    with started(*command, "--scheduler", cluster.address) as client:
        wait_for(lambda: len(stamps(tmp_path / "out")) == 4)
        assert client.poll() is None
        workers[0].kill()
        assert client.wait(timeout=180) == 0
    assert_undisturbed(tmp_path)


def test_a_cluster_runs_a_variant_whose_module_it_lacks(cluster, monkeypatch):
    import distributed

    monkeypatch.syspath_prepend(ROOT / "examples/variants")
    from two_term_bonus import TwoTermRELSVI

    cluster.add_worker()
    arguments = abfsim.make_env("random-linear"), TwoTermRELSVI(gamma=2), 300, 2
    with distributed.Client(cluster.address, set_as_default=False) as client:
        far = abfsim.run(*arguments, executor=client.get_executor(pure=False))
    assert_same(far, abfsim.run(*arguments))


def test_a_cluster_without_workers_and_a_lost_scheduler_are_each_named(cluster, tmp_path):
    command = [*study_command(tmp_path, 10**9), "--quiet", "--scheduler", cluster.address]
    with started(*command, stderr=subprocess.PIPE) as client:
        assert "Waiting for workers" in client.stderr.readline()
        cluster.add_worker()
        wait_for(lambda: stamps(tmp_path / "out"))
        cluster.scheduler.kill()
        messages = client.communicate(timeout=120)[1]
    assert client.returncode == 1
    assert "Error: lost the Dask scheduler" in messages
    assert "Traceback" not in messages, messages
    assert not any(result.failures for result in abfsim.load(tmp_path / "out"))


def test_a_request_that_fails_loses_no_scheduler(cluster):
    import distributed

    def broken():
        raise BrokenPipeError

    cluster.add_worker()
    arguments = abfsim.make_env("random-linear"), "uniform", 300, 2
    with distributed.Client(cluster.address, set_as_default=False) as client:
        client.nthreads = broken
        assert_same(abfsim.run(*arguments, executor=client), abfsim.run(*arguments))


def test_a_client_is_an_executor_and_may_restart(tmp_path):
    distributed = pytest.importorskip("distributed")
    arguments = abfsim.make_env("random-linear"), "re-lsvi", 400_000, 2
    local = {
        "n_workers": 1,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": None,
    }
    with distributed.Client(set_as_default=False, **local) as client, ThreadPoolExecutor() as aside:
        options = {"executor": client, "out": tmp_path, "checkpoint_seconds": 0.05}
        running = aside.submit(abfsim.run, *arguments, **options)
        wait_for(lambda: stamps(tmp_path) or running.done())
        assert not running.done(), running.result()
        client.restart()
        assert_same(running.result(timeout=180), abfsim.run(*arguments))


def test_a_cluster_gets_the_model_once_and_few_tasks_at_a_time(cluster):
    import distributed

    env, sizes, tasks = abfsim.make_env("random-tabular", states=60), [], []
    cluster.add_worker()
    with distributed.Client(cluster.address, set_as_default=False) as client:
        submit, executor = client.submit, client.get_executor(pure=False)

        def measured(*arguments, **options):
            sizes.append(len(pickle.dumps(arguments)))
            tasks.append(submit(*arguments, **options))
            assert sum(not task.done() for task in tasks) <= 9
            return tasks[-1]

        client.submit = measured
        assert_same(
            abfsim.run(env, "uniform", 9, 30, executor=executor), abfsim.run(env, "uniform", 9, 30)
        )
    assert len(sizes) == 31
    assert sum(sizes[1:]) < sizes[0] / 4


def test_disabled_compilation_is_named():
    line = ["run", "--env", "gap", "--algo", "re-lsvi", "--episodes", "10"]
    variables = os.environ | {"NUMBA_DISABLE_JIT": "1"}
    done = subprocess.run(COMMAND + line, env=variables, capture_output=True, text=True)
    assert (done.returncode, done.stderr[:41]) == (2, "Error: NUMBA_DISABLE_JIT is not supported")


def test_help_does_not_load_numba():
    script = "import sys; from abfsim.cli import exit_status; exit_status(['run', '--help'])"
    script += "; assert not {'numba', 'numpy', 'matplotlib'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True, capture_output=True)


OTHER_NUMBA_CODE = """
import abfsim
env = abfsim.make_env("gap", gap=0.2)
abfsim.run(env, "repo", 1)

from typing import NamedTuple
import numba, numpy as np

class State(NamedTuple):
    action_value: np.ndarray
    probability: np.ndarray
    sample: np.ndarray

def new_state(problem, rng):
    return State(np.zeros(1), np.full(1, 0.5), np.zeros(1))

@numba.njit
def plan(state, initial_state, policy):
    policy[:] = state.probability[0] + state.action_value[0]

@numba.njit
def observe(state, states, actions, total_reward):
    state.sample[0] = total_reward

assert numba.njit(lambda own: own.action_value + own.probability * own.sample)(State(1, 2, 3)) == 7
result = abfsim.run(env, abfsim.CompiledLearner(new_state, plan, observe), 10)
assert abs(result.regret[0, -1] - 3) < 1e-9
"""


def test_the_names_of_parts_methods_stay_free_for_other_numba_code():
    done = subprocess.run([sys.executable, "-c", OTHER_NUMBA_CODE], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_an_installed_wheel_runs_without_a_cache(tmp_path):
    source, site = tmp_path / "source", tmp_path / "site"
    unwanted = shutil.ignore_patterns(".*", "runs", "build", "*.egg-info", "__pycache__", "tests")
    shutil.copytree(ROOT, source, ignore=unwanted)
    pip = [sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--target", site, source]
    subprocess.run(pip, check=True)
    packages = {path.name for path in site.iterdir() if (path / "py.typed").exists()}
    assert packages == {"abfsim", "abfsim_kernels"}
    for folder, package in ((ROOT, "abfsim"), (ROOT / "kernels", "abfsim_kernels")):
        shipped = [p for p in (folder / package).rglob("*") if p.suffix in (".py", ".pyi", ".html")]
        assert all((site / path.relative_to(folder)).exists() for path in shipped)

    def regret(cache):
        line = ["run", "--env", "gap:gap=0.2", "--algo", "uniform", "--episodes", "10", "--json"]
        line += ["--evaluate", "0.9999999"]  # or else no episode needs playing
        variables = os.environ | {"PYTHONPATH": str(site), "NUMBA_CACHE_DIR": str(cache)}
        done = subprocess.run(
            COMMAND + line, cwd=tmp_path, env=variables, capture_output=True, check=True
        )
        return json.loads(done.stdout)[0]["regret"]

    (tmp_path / "a file").touch()  # not even root can write below it
    assert regret(tmp_path / "a file" / "cache") == pytest.approx(3)
