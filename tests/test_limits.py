"""Memory and cores as containers and Slurm limit them."""

import subprocess
import sys

import psutil
import pytest

from abfsim import limits, memory

GB = 10**9


@pytest.fixture
def groups(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MEMBERSHIPS", tmp_path / "cgroup")
    monkeypatch.setattr(limits, "GROUPS", tmp_path)
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(64), raising=False)

    def write(files):
        for name, content in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{content}\n")

    return write


def test_the_tightest_of_nested_groups_counts_less_what_is_in_use(groups):
    groups({"cgroup": "0::/slurm/job/step", "slurm/job/step/memory.max": "max"})
    groups({"slurm/job/step/cpu.max": "max 100000", "slurm/memory.max": 9 * GB})
    groups({"slurm/job/memory.max": 4 * GB, "slurm/job/memory.current": 4 * GB - 50})
    stat = "anon 5\nfile 99\ninactive_file 8\nactive_file 11\nslab_reclaimable 1"
    groups({"slurm/job/memory.stat": stat, "slurm/job/cpu.max": "250000 100000"})
    assert (memory.available_bytes(), limits.usable_cores()) == (70, 3)


def test_version_1_and_a_container_that_sees_only_its_own_group(groups):
    groups({"cgroup": "4:memory:/docker/a1\n2:cpu,cpuacct:/docker/a1\n0::/"})
    groups({"memory/memory.limit_in_bytes": 1000, "memory/memory.usage_in_bytes": 400})
    groups({"cpu/cpu.cfs_quota_us": 200000, "cpu/cpu.cfs_period_us": 100000})
    assert (memory.available_bytes(), limits.usable_cores()) == (600, 2)
    groups({"cpu/cpu.cfs_quota_us": -1, "memory/memory.stat": "total_active_file 300"})
    assert memory.available_bytes() == 900
    assert limits.usable_cores() == 64


@pytest.mark.parametrize(
    "variables", [{"MEM_PER_NODE": "6000"}, {"MEM_PER_CPU": "1500", "CPUS_ON_NODE": "4"}]
)
def test_slurm_without_a_control_group(groups, variables, monkeypatch):
    for name, value in variables.items():
        monkeypatch.setenv(f"SLURM_{name}", value)
    left = 6000 * 2**20 - psutil.Process().memory_info().rss
    assert limits.memory_left() == pytest.approx(left, abs=GB / 100)
    monkeypatch.setenv(f"SLURM_{next(iter(variables))}", "0")
    assert limits.memory_left() > left + GB


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces these")
@pytest.mark.parametrize(("kind", "use"), [("AS", "vms"), ("DATA", "data"), ("RSS", "rss")])
def test_each_ulimit_counts(groups, kind, use):
    process, kind = psutil.Process(), getattr(psutil, f"RLIMIT_{kind}")
    before = process.rlimit(kind)
    process.rlimit(kind, (getattr(process.memory_info(), use) + GB, before[1]))
    try:
        assert limits.memory_left() == pytest.approx(GB, rel=0.01)
    finally:
        process.rlimit(kind, before)


WITH_LITTLE_LEFT = """
import resource, abfsim, numpy as np, psutil, scipy.sparse
small = abfsim.make_env("riverswim")
abfsim.run(small, "uniform", 1, 2)
resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + 10**9,) * 2)
ring = [scipy.sparse.eye(20_000, k=k) for k in (1, 2, 3, 4, -19_999, -19_998, -19_997, -19_996)]
table = [sum(ring) / 4] * 4
rewards = np.random.default_rng(0).random((50, 20_000, 4))
for case in (
    lambda: abfsim.make_env("riverswim", states=5000).optimal_value,
    lambda: abfsim.run(abfsim.TabularMDP(table, rewards[0], 20), "uniform", 1, 100).policy,
    lambda: abfsim.TabularMDP(table, rewards, 50),
    lambda: abfsim.run(small, "uniform", 2.4e7, record="all").regret,
):
    try:
        print(case())
    except abfsim.InputError as error:
        print(error)
"""


@pytest.mark.process
@pytest.mark.skipif(sys.platform != "linux", reason="limits the address space")
def test_with_a_gigabyte_left_large_jobs_run_or_are_refused_by_name():
    done = subprocess.run([sys.executable, "-c", WITH_LITTLE_LEFT], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    value, *refusals = done.stdout.splitlines()
    assert float(value) == pytest.approx(20 * 0.005)
    assert ["needs about" in line for line in refusals] == [True] * 3
