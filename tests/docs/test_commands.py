"""The commands that pages show, in blocks or in sentences, use what exists."""

import re
from itertools import pairwise

import pytest
import yaml
from docs.pages import PAGES, ROOT, SHELLS, commands
from docs.usage import flags, flags_among, subcommands


def arguments(page, program):
    """What the page gives to a program, each time that it calls it."""
    shown = [words for block in page.blocks if block.language in SHELLS for words in block.commands()]
    shown += [words for span in page.spans if span.startswith(f"{program} ") for words in commands(span)]
    shown = [words[1:] if words[:2] == ["kubectl", "weir"] else words for words in shown]
    return [words[1:] for words in shown if words[0].rpartition("/")[2] == program and words[1:]]


@pytest.mark.parametrize("page", PAGES, ids=str)
def test_weir_has_the_commands_and_flags(page):
    for first, *rest in arguments(page, "weir"):
        assert first in subcommands() | flags() | {"…", "COMMAND"}, f"there is no `weir {first}`"
        if first in subcommands() - {"help"}:
            assert flags_among(rest) - flags(first) == set(), f"`weir {first}` lacks these"


@pytest.mark.parametrize("page", PAGES, ids=str)
def test_the_makefile_has_the_targets(page):
    targets = set(re.findall(r"^([a-z-]+):", (ROOT / "Makefile").read_text(), re.MULTILINE))
    named = {word for words in arguments(page, "make") for word in words if re.fullmatch(r"[a-z][a-z-]*", word)}
    assert named - targets == set()


def is_value(path, values):
    """An empty map, such as that of labels, takes any key."""
    key, _, rest = path.partition(".")
    return not path or values == {} or (key in values and is_value(rest, values[key]))


@pytest.mark.parametrize("page", PAGES, ids=str)
def test_the_chart_has_the_values(page):
    values = yaml.safe_load((ROOT / "charts/weir/values.yaml").read_text())
    # A block may show only the option that is to be added to a `helm` command.
    alone = [words for block in page.blocks if block.text.startswith("--set") for words in block.commands()]
    calls = arguments(page, "helm") + alone
    settings = [value for words in calls for flag, value in pairwise(words) if flag == "--set"]
    paths = [path for setting in settings for path in re.findall(r"(?:^|,)([\w.]+)=", setting)]
    assert [path for path in paths if not is_value(path, values)] == []
