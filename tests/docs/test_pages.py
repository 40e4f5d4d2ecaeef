"""The manual's commands and links lead somewhere."""

import re
from pathlib import Path

import pytest
import typer.main

from jaxpose.cli.commands import app

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def flags(command):
    return {"--help", *(flag for option in command.params for flag in (*option.opts, *option.secondary_opts))}


@each_page
def test_each_command_has_the_options_that_are_shown(page):
    commands = typer.main.get_command(app).commands
    shown = re.findall(rf"\bjaxpose ({'|'.join(commands)}) ([^`#\n]*)", page.read_text(encoding="utf-8"))
    used = {(name, flag) for name, rest in shown for flag in re.findall(r"--[\w-]+", rest)}
    assert not {(name, flag) for name, flag in used if flag not in flags(commands[name])}


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@each_page
def test_each_link_has_its_file_and_heading(page):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / file if file else page
        assert target.exists() and (not anchor or anchor in anchors(target)), f"{file}#{anchor}"
