"""The manual's commands and examples work, and its links lead somewhere.

tests/sdk/test_examples.py runs the programs on the pages about the Python API and stages.
"""

import json
import re
import shlex
import shutil
import textwrap
import time
import tomllib
from pathlib import Path

import pytest
import typer

from fleetward.cli import app
from fleetward.cli.help_groups import JOBS
from fleetward.config import load_settings
from fleetward_collector.prices import Prices
from tests.support import EXAMPLE_RUN, otlp
from tests.support.daemon import in_process

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
# Each folder of source code. Tests are left out, as they make up file names.
SOURCES = [ROOT / "fleetward", *ROOT.glob("*/fleetward_*/"), ROOT / "benchmarks", ROOT / "examples"]
CLI = typer.main.get_command(app)
# These serve until they are stopped, or need another server. They are parsed and not run here.
ENDLESS_OR_OUTSIDE = re.compile(
    r" (up|down|service|run|exec|demo|dashboard|mcp|attach|peek|send|answer)\b"
    r"|--watch|--scheduler|--hold-out-sources|://"
)


def blocks(language):
    for page in PAGES:
        found = re.findall(rf"^ *```{language}\n(.*?)^ *```", page.read_text(), re.M | re.S)
        yield from map(textwrap.dedent, found)


def shell_commands():
    for line in "".join(blocks("sh")).replace("\\\n", " ").splitlines():
        if match := re.match(r"(?:\S*/)?(fleetward .*)", line):
            yield shlex.split(match[1], comments=True)


def service_commands():
    [dockerfile] = blocks("dockerfile")
    yield json.loads(re.search(r"^CMD (.*)", dockerfile, re.M)[1])


def command_of(words):
    """The command that the words name, and those of them that are left."""
    command, left = CLI, list(words[1:])
    while left and hasattr(command, "commands") and not left[0].startswith("-"):
        command = command.commands[left.pop(0)]
    return command, left


def test_every_whole_command_line_is_one_that_fleetward_takes():
    lines = [*shell_commands(), *service_commands()]
    assert len(lines) > 20
    for words in lines:
        command, arguments = command_of(words)
        command.make_context(words[1], arguments)


def test_every_command_and_flag_that_the_text_mentions_exists():
    for page in PAGES:
        for mention in re.findall(r"`(fleetward\s[^`]+)`", page.read_text()):
            if "COMMAND " not in mention:
                command, arguments = command_of(mention.partition(" -- ")[0].split())
                flags = {flag for parameter in command.params for flag in parameter.opts}
                assert {word for word in arguments if word.startswith("--")} <= flags, mention


def test_every_command_is_listed():
    assert set(CLI.commands) <= {name for names in JOBS.values() for name in names}
    listed = set(re.findall(r"`(\w+)", (ROOT / "docs/getting-started.md").read_text()))
    assert set(CLI.commands) - listed == set()


@pytest.mark.integration
def test_the_commands_run(home, cli, tmp_path, monkeypatch):
    for folder in (tmp_path / "runs", Path.home() / ".claude/projects/shop"):
        folder.mkdir(parents=True)
        shutil.copy(EXAMPLE_RUN, folder)
    (tmp_path / "tasks.md").write_text("### task-001\nStatus: ready\n- Title: Begin\n")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("FLEETWARD_TMUX", "false")
    exec(re.search(r"```python\n(.*?)```", (ROOT / "docs/stages.md").read_text(), re.S)[1], {})
    with in_process(home, time.time) as (daemon, _):
        calls = [otlp.tool_span(at=time.time(), conversation=name) for name in ("api", "coder")]
        otlp.send(daemon.port, "/v1/traces", otlp.traces(*calls))
        for words in shell_commands():
            follows = words[1] == "events" and "--no-follow" not in words
            if not (follows or ENDLESS_OR_OUTSIDE.search(" ".join(words))):
                status, _, errors = cli(
                    *(Path(w).expanduser() if w[0] == "~" else w for w in words[1:])
                )
                assert status == 0, (words, errors)


def test_the_files_that_it_shows_are_read(home):
    home.create()
    for text in blocks("toml"):
        if "project" in tomllib.loads(text):  # a custom detector's package, which has its own test
            continue
        is_prices = all("output" in v for v in tomllib.loads(text).values() if isinstance(v, dict))
        if is_prices and "output" in text:
            (home.path / "prices.toml").write_text(text)
            Prices(home)
        else:
            home.config.write_text(text)
            load_settings(home)
    assert all(isinstance(json.loads(text), dict | list) for text in blocks("json"))


@pytest.mark.integration
def test_tmux_takes_the_status_line(tmux, tmp_path):
    [text] = blocks("tmux")
    (tmp_path / "tmux.conf").write_text(text)
    source = ["source-file", str(tmp_path / "tmux.conf")]
    tmux.run(["start-server"], ["set-option", "-s", "exit-empty", "off"], source)
    assert tmux.run(["show-options", "-gv", "status-right"]) == "#(fleetward status --line)"


def headings(page):
    titles = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_page_is_in_the_readme_and_its_links_lead_somewhere(page):
    assert page.name == "README.md" or f"(docs/{page.name})" in PAGES[0].read_text()
    prose = re.sub(r"```.*?```|`[^`]*`", "", page.read_text(), flags=re.S)
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / file if file else page
        assert target.exists(), file
        assert not anchor or anchor in headings(target), (file, anchor)


def test_the_pages_that_source_files_mention_exist():
    files = [ROOT / name for name in ("Makefile", "NOTICE", "pyproject.toml")]
    for folder in SOURCES:
        files += (file for file in folder.rglob("*") if file.suffix in (".py", ".toml", ".md"))
    mentions = [
        (str(file.relative_to(ROOT)), page, anchor)
        for file in files
        for page, anchor in re.findall(r"\b(docs/[\w-]+\.md)(?:#([\w-]+))?", file.read_text())
    ]
    assert mentions
    broken = [
        (file, page, anchor)
        for file, page, anchor in mentions
        if not (ROOT / page).exists() or (anchor and anchor not in headings(ROOT / page))
    ]
    assert broken == []
