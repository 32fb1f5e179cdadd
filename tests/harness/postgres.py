"""A PostgreSQL server of the test's own."""

import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Self

import psycopg

from harness.served import Served

USER = "postgres"
PASSWORD = "pg-test-secret"


def program(name: str) -> str:
    """Debian keeps the server's programs off the path."""
    found = shutil.which(name, path=f"/usr/lib/postgresql/15/bin:{os.environ['PATH']}")
    assert found, "install postgresql-15"
    return found


class Postgres(Served):
    """`settings` are those of postgresql.conf. `tls` is the server's Secret, as `Authority.issue` gives it.

    With `tls`, the role `certified` logs in by a client's certificate alone.
    """

    def __init__(self, settings: Mapping[str, object] | None = None, tls: Mapping[str, str] | None = None) -> None:
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port: int = probe.getsockname()[1]
        self.settings = {"listen_addresses": "127.0.0.1", "port": self.port, "unix_socket_directories": ""}
        if tls:
            self.settings |= {"ssl": "on", "ssl_cert_file": "../tls.crt", "ssl_key_file": "../tls.key"}
            self.settings |= {"ssl_ca_file": "../ca.crt"}
        self.settings |= settings or {}
        # It will not run as root, and its own user cannot reach pytest's folders.
        self.folder = Path(tempfile.mkdtemp(prefix="weir-postgres-"))
        self.account: dict[str, Any] = {"user": USER, "group": USER, "extra_groups": []} if os.getuid() == 0 else {}
        rules = "hostssl all certified all cert\n" * bool(tls) + "host all all all scram-sha-256\n"
        for name, text in {**(tls or {}), "password": PASSWORD, "hba.conf": rules}.items():
            (self.folder / name).write_text(text)
            (self.folder / name).chmod(0o600)
        if self.account:
            for path in (self.folder, *self.folder.iterdir()):
                shutil.chown(path, USER, USER)
        self.settings["hba_file"] = self.folder / "hba.conf"
        command = [program("initdb"), "-D", "data", "-U", USER, "-A", "scram-sha-256", "--pwfile", "password"]
        command += ["--no-sync", "--encoding", "UTF8", "--locale", "C"]
        subprocess.run(command, cwd=self.folder, check=True, stdout=subprocess.DEVNULL, **self.account)

    def start(self) -> Self:
        command = [program("postgres"), "-D", "data", *(f"--{key}={value}" for key, value in self.settings.items())]
        with (self.folder / "log").open("a") as log:
            self.process = subprocess.Popen(command, cwd=self.folder, stdout=log, stderr=log, **self.account)
        deadline = time.monotonic() + 60
        while not self.is_ready():
            assert time.monotonic() < deadline, "PostgreSQL did not start"
            time.sleep(0.02)
        return self

    def is_ready(self) -> bool:
        if self.process.poll() is not None:
            raise RuntimeError((self.folder / "log").read_text())
        try:
            return self.sql("SELECT 1") == [(1,)]
        except psycopg.OperationalError:
            return False

    def stop(self) -> None:
        """As in a crash, but with no process left behind. The data stays."""
        self.process.send_signal(signal.SIGQUIT)
        self.process.wait()

    def serving(self) -> Iterator[Self]:
        try:
            yield from super().serving()
        finally:
            shutil.rmtree(self.folder)

    def url(self, database: str = "postgres") -> str:
        return f"postgresql://{USER}:{PASSWORD}@127.0.0.1:{self.port}/{database}"

    def connect(self, database: str = "postgres") -> psycopg.Connection[tuple[Any, ...]]:
        return psycopg.connect(self.url(database), autocommit=True, gssencmode="disable")

    def sql(self, statements: str, database: str = "postgres") -> list[tuple[Any, ...]]:
        """The first statement's rows, if it has any."""
        with self.connect(database) as connection:
            cursor = connection.execute(statements.encode())
            return cursor.fetchall() if cursor.description else []

    def access(self, secret: str = "postgres", database: str = "postgres") -> dict[str, object]:
        """A node's options. The Secret is to hold `PASSWORD` as `password`."""
        where = {"server": "127.0.0.1", "port": self.port, "database": database}
        return {**where, "username": USER, "secretRef": {"name": secret}}
