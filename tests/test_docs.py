"""The manual's examples run, and its links lead somewhere."""

import importlib
import operator
import re
import shlex
import shutil

import pytest

import abfsim
from abfsim.cli import exit_status
from tests.conftest import ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^```(python|sh|toml)\n(.*?)^```", re.DOTALL | re.MULTILINE)
CLUSTERS = ROOT / "docs/clusters.md"  # whose examples run in test_cluster_recipes.py
PAGES_WITH_EXAMPLES = [p for p in PAGES if p != CLUSTERS and BLOCK.search(p.read_text("utf-8"))]


def run_commands(script):
    """Returns how many were abfsim's."""
    script = re.sub(r"--episodes \S+", "--episodes 100", script.replace("\\\n", " "))
    script = re.sub(r"--fit-from \S+", "--fit-from 20", script)
    lines = [shlex.split(line, True) for line in script.splitlines()]
    commands = [words[1:] for words in lines if words[:1] == ["abfsim"]]
    for arguments in commands:
        assert exit_status(arguments) == 0, arguments
    return len(commands)


def shorten(study):
    text = re.sub(r"(?m)^episodes = .*", "episodes = 30", study.read_text("utf-8"))
    study.write_text(re.sub(r"(?m)^(seeds|trials) = .*", r"\1 = 1", text), "utf-8")


@pytest.mark.parametrize("page", PAGES_WITH_EXAMPLES, ids=lambda page: page.stem)
@pytest.mark.parametrize("drawing", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_the_examples_run_on_fewer_episodes(page, drawing, tmp_path, monkeypatch, request):
    if not drawing:
        request.getfixturevalue("undrawn_figures")
    for study in shutil.copytree(ROOT / "examples", tmp_path / "examples").rglob("*.toml"):
        shorten(study)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("abfsim.studies.claims._OPTIMISM_EPISODES", 100)
    for limit in ("DRAWN_SECTIONS", "SWEEPS", "DIAGNOSTICS", "POLICIES"):
        monkeypatch.setattr(f"abfsim.reports.report._MOST_{limit}", 1)  # a figure of each kind
    monkeypatch.setattr(abfsim.Result, "cpu_seconds", property(lambda own: own.plans / 1e6))
    names, examples = {"__name__": "manual"}, 0
    for language, code in BLOCK.findall(page.read_text("utf-8")):
        if language == "python":
            exec(code, names)
            for test in [name for name in names if name.startswith("test_")]:
                names.pop(test)()
            examples += 1
        elif language == "sh":
            examples += run_commands(code)
        else:
            (tmp_path / "shown.toml").write_text(code)
            shorten(tmp_path / "shown.toml")
            examples += run_commands("abfsim study shown.toml --out shown --no-report")
    assert examples > 0


def test_links_resolve():
    link = re.compile(r"\]\(([^)#]*)#?([^)]*)\)")
    pages = [*PAGES, ROOT / "CHANGELOG.md"]
    links = [(page, *found) for page in pages for found in link.findall(page.read_text("utf-8"))]
    assert links
    for page, file, anchor in links:
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]


def test_each_line_of_the_poster_names_a_function_that_states_it():
    section = (ROOT / "docs/algorithms.md").read_text("utf-8").split("## The poster in the code")[1]
    rows = re.findall(r"\[`([\w.]+)`\]\(\.\./kernels/(\S+)\.py\)", section.split("\n## ")[0])
    assert len(rows) >= 15
    for name, path in rows:
        function = operator.attrgetter(name)(importlib.import_module(path.replace("/", ".")))
        assert re.search("[=~∝∈←]", function.__doc__), name


def test_the_reference_lists_every_public_name():
    page = (ROOT / "docs/reference.md").read_text("utf-8")
    names = [*abfsim.__all__, *abfsim.parts.__all__]
    assert [name for name in names if f"`{name}`" not in page] == ["__version__"]


def test_the_readme_leads_to_every_page():
    readme = PAGES[0].read_text("utf-8")
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []


@pytest.mark.parametrize(("page", "study"), [("tutorial", "one-sum"), ("studies", "studies/first")])
def test_a_study_is_shown_as_its_file_has_it(page, study):
    (shown,) = re.findall(r"```toml\n(.*?)```", (ROOT / f"docs/{page}.md").read_text("utf-8"), re.S)
    assert shown in (ROOT / f"examples/{study}.toml").read_text("utf-8")


def test_the_version_is_cited_and_has_its_changes():
    assert f"\nversion: {abfsim.__version__}\n" in (ROOT / "CITATION.cff").read_text("utf-8")
    assert f"\n## {abfsim.__version__} " in (ROOT / "CHANGELOG.md").read_text("utf-8")
