"""docs/interfaces.md lists exactly the commands and the routes that there are."""

import json

from docs.pages import ROOT, Page, spans
from docs.usage import flags, flags_among, subcommands

PAGE = Page(ROOT / "docs/interfaces.md")


def commands_of(cell):
    return {span.split()[1] for span in spans(cell)}


def test_every_command_is_listed():
    listed = {command for cell, _ in PAGE.rows("Commands") for command in commands_of(cell)}
    assert listed == subcommands()


def test_each_command_has_the_flags_of_its_row():
    for cell, meaning in PAGE.rows("Commands"):
        named = flags_among(word for span in spans(meaning) for word in span.split())
        for command in commands_of(cell) - {"help"}:
            assert named - flags(command) == set(), f"`weir {command}` lacks these"


def test_every_route_is_listed():
    paths = json.loads((ROOT / "docs/openapi.json").read_text())["paths"]
    routes = {f"{method.upper()} {path}" for path, methods in paths.items() for method in methods}
    unit = "/streamprocessor/pipelines/{pipeline}/units/{unit}"
    listed = {span.partition("?")[0].replace("UNIT", unit) for cell, _ in PAGE.rows("Routes") for span in spans(cell)}
    assert listed == routes
