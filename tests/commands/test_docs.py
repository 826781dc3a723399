"""The manual's Python examples run, its commands and cases parse, and its links lead somewhere."""

import re
import sys
import tomllib
from pathlib import Path

import pytest
from support import ROOT, run
from typer.main import get_command

from duhem.commands.main import app

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
FENCED = re.compile(r"^```(\w*)\n(.*?)^```", re.S | re.M)
COMMANDS = get_command(app).commands


def name_of(page: Path) -> str:
    return page.relative_to(ROOT).with_suffix("").as_posix().removeprefix("docs/")


def blocks(page: Path, language: str) -> list[str]:
    return [code for kind, code in FENCED.findall(page.read_text("utf-8")) if kind == language]


def examples(language: str) -> list:
    return [
        pytest.param(code, id=f"{name_of(page)}-{number}")
        for page in PAGES
        for number, code in enumerate(blocks(page, language))
    ]


def prose(page: Path) -> str:
    return FENCED.sub("", page.read_text("utf-8"))


def links(page: Path) -> list[tuple[Path, str]]:
    found = re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose(page))
    return [((page.parent / (name or page.name)).resolve(), anchor) for name, anchor in found]


def options_of(command: str) -> set[str]:
    return {name for each in COMMANDS[command].params for name in each.opts + each.secondary_opts}


@pytest.mark.parametrize("code", examples("python"))
def test_an_example_runs(code, tmp_path):
    (tmp_path / "example.py").write_text(code, "utf-8")
    result = run(sys.executable, "example.py", cwd=tmp_path)
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize("code", examples("toml"))
def test_a_case_is_valid_toml(code):
    assert tomllib.loads(code)


def test_the_commands_shown_have_the_options_shown():
    script = "".join(code for page in PAGES for code in blocks(page, "sh"))
    shown = re.findall(r"\bduhem (\w+)(.*)", script)
    assert shown
    for command, rest in shown:
        assert set(re.findall(r" (--?[a-z-]+)", rest)) <= options_of(command), command + rest


@pytest.mark.parametrize("command", COMMANDS)
def test_the_reference_names_every_option(command):
    reference = " ".join(prose(page) for page in PAGES if page.parent.name == "reference")
    named = set(re.findall(r"--[a-z-]+", reference))
    for option in COMMANDS[command].params:
        if option.opts[0].startswith("--") and option.name != "output":
            assert named & {*option.opts, *option.secondary_opts}, option.opts


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links_lead_to_files_and_headings(page):
    for target, anchor in links(page):
        assert target.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", prose(target), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]


def test_the_readme_links_to_every_page():
    assert {page.resolve() for page in PAGES[1:]} <= {target for target, _ in links(PAGES[0])}
