"""These tests need `chromium` and `minio` on the PATH, `npm ci` in console/, and a binary that embeds the console."""

from contextlib import ExitStack

import pytest
from harness.weir import TOKEN

pytest.register_assert_rewrite("console.driver", "console.scenarios")

from console.driver import Console, chromium, serve  # noqa: E402


@pytest.fixture(scope="session")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def visit(browser):
    """Opens a server's console, each time as another person."""
    with ExitStack() as stack:
        yield lambda server, token=TOKEN, **options: stack.enter_context(Console(browser, server.url, token, **options))


@pytest.fixture
def start(weir, visit):
    """Serves these resources, and gives the server and its console."""

    def start(*resources, **options):
        server = serve(weir, *resources)
        return server, visit(server, **options)

    return start
