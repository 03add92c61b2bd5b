"""The manual's examples run, and its links lead somewhere."""

import re
import shlex
import shutil

import pytest

import abfsim
from abfsim.cli import commands, exit_status
from tests.conftest import ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(
    r"(?<!<!-- not run -->\n)^```(python|sh|toml)\n(.*?)^```", re.DOTALL | re.MULTILINE
)
LONG_STUDIES = ("comparison.toml", "misspecification.toml")


def run_commands(script):
    for line in script.replace("\\\n", " ").splitlines():
        line = re.sub(r"--episodes \S+", "--episodes 100", line)
        program, name, *arguments = shlex.split(line, comments=True)
        if program != "abfsim":
            continue
        if any(study in line for study in LONG_STUDIES):
            commands.commands[name].make_context(name, arguments)
        else:
            assert exit_status([name, *arguments]) == 0, line


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_the_examples_run(page, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "manual"}
    for language, code in BLOCK.findall(page.read_text("utf-8")):
        if language == "python":
            exec(code, names)
        elif language == "sh":
            run_commands(code)
        else:
            (tmp_path / "shown.toml").write_text(code)
            run_commands("abfsim study shown.toml --dry-run")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_resolve(page):
    for file, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]


def test_the_reference_lists_every_public_name():
    page = (ROOT / "docs/reference.md").read_text("utf-8")
    assert [name for name in abfsim.__all__ if f"`{name}`" not in page] == ["__version__"]
