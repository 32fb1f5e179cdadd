"""The fixtures of the tests of PostgreSQL."""

import pytest
from harness.certificates import Authority
from harness.postgres import PASSWORD, Postgres

AUTHORITY = Authority()
# Weir must not rely on any of these.
UNUSUAL = {
    "timezone": "Asia/Kolkata",
    "datestyle": "ISO, DMY",
    "intervalstyle": "postgres",
    "extra_float_digits": 0,
    "bytea_output": "escape",
}


@pytest.fixture(scope="module")
def server():
    settings = UNUSUAL | {"fsync": "off", "max_connections": 200}
    yield from Postgres(settings, AUTHORITY.issue("127.0.0.1")).serving()


@pytest.fixture
def postgres(server, weir):
    """With nothing in it."""
    server.sql("DROP SCHEMA public CASCADE; CREATE SCHEMA public")
    weir.secret("postgres", password=PASSWORD)
    return server
