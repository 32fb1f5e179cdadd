"""Each page's `console` blocks are run in order, in a folder that has only a copy of config/."""

import os
import re
import shutil
import socket

import pytest
from docs.pages import PAGES, ROOT
from docs.shell import Shell
from harness.minio import eventually, free_port
from harness.weir import binary

SESSIONS = [page for page in PAGES if any(block.language == "console" for block in page.blocks)]
# Pages show this address, which something else may have here.
SHOWN_ADDRESS = "127.0.0.1:8080"


def matches(shown, printed):
    """A table's width depends on what `…` stands for, so runs of spaces and of dashes count as one."""
    shown, printed = (re.sub(r"([ -])\1+", r"\1", text.strip()) for text in (shown, printed))
    pattern = ".*".join(map(re.escape, shown.split("…")))
    return re.fullmatch(pattern, printed, re.DOTALL) is not None


def expect(shell, command, shown):
    status, printed = shell.run(command)
    assert matches(shown, printed), f"$ {command}\n{printed}\nbut the page shows\n{shown}"
    assert (status != 0) == ("error:" in shown), f"`{command}` ended with {status}"
    return True


def follow(shell, command, shown, port):
    """Waits where a person would: for a server to start, and where the command's comment says so."""
    command, shown = (text.replace(SHOWN_ADDRESS, f"127.0.0.1:{port}") for text in (command, shown))
    if "# repeat until" in command:
        eventually(lambda: expect(shell, command, shown), timeout=30)
    else:
        expect(shell, command, shown)
    if command.startswith("weir serve"):
        eventually(lambda: socket.create_connection(("127.0.0.1", port)), timeout=30).close()


@pytest.fixture
def shell(tmp_path):
    shutil.copytree(ROOT / "config", tmp_path / "config")
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/weir").symlink_to(binary())
    # With no home and no other variable, a command finds nobody's cluster or credentials.
    env = {"PATH": f"{tmp_path / 'bin'}{os.pathsep}{os.environ['PATH']}", "HOME": str(tmp_path)}
    with Shell(tmp_path, env) as shell:
        yield shell


@pytest.mark.parametrize("page", SESSIONS, ids=str)
def test_the_page_prints_what_it_shows(page, shell, tmp_path):
    port = free_port()
    for block in page.blocks:
        if block.file:
            (tmp_path / block.file).write_text(block.text)
        elif block.language == "console":
            assert block.text.startswith("$ "), block
            for command, shown in block.steps():
                follow(shell, command, shown, port)


def test_the_first_pages_are_run():
    assert {"README.md", "docs/tutorial.md", "docs/guides.md"} <= set(map(str, SESSIONS))


def test_a_wrong_figure_does_not_match():
    assert matches("| 4 | … |\n+---+", "| 4    | 17 ms |\n+------+\n")
    assert not matches("| 4 | … |", "| 40 | 17 ms |")
    assert not matches("", "a warning")
