"""A MinIO server of the test's own."""

import os
import socket
import subprocess
import time
import urllib.request
from collections.abc import Callable
from pathlib import Path
from typing import Any, Self

import boto3

from harness.served import Served

ACCESS_KEY = "testuser"
SECRET_KEY = "testsecret"


def free_port(host: str = "127.0.0.1") -> int:
    with socket.socket() as probe:
        probe.bind((host, 0))
        return int(probe.getsockname()[1])


def eventually(check: Callable[[], Any], timeout: float = 60.0, interval: float = 0.1) -> Any:
    """Returns the first true result of `check`. Assertion and connection errors count as "not yet"."""
    deadline = time.monotonic() + timeout
    while True:
        try:
            result = check()
            assert result, f"still {result!r} after {timeout} s"
            return result
        except (AssertionError, OSError):
            if time.monotonic() > deadline:
                raise
        time.sleep(interval)


class Minio(Served):
    def __init__(self, folder: Path, host: str = "127.0.0.1") -> None:
        self.folder = folder
        self.address = f"{host}:{free_port(host)}"
        self.endpoint = f"http://{self.address}"
        self.use_key(SECRET_KEY)

    def use_key(self, secret_key: str) -> None:
        """The server takes it at its next start."""
        self.secret_key = secret_key
        self.s3 = boto3.client(
            "s3",
            endpoint_url=self.endpoint,
            aws_access_key_id=ACCESS_KEY,
            aws_secret_access_key=secret_key,
            region_name="us-east-1",
        )

    def start(self) -> Self:
        settings = {
            "MINIO_ROOT_USER": ACCESS_KEY,
            "MINIO_ROOT_PASSWORD": self.secret_key,
            "MINIO_UPDATE": "off",
            "MINIO_BROWSER": "off",
            "MINIO_CALLHOME_ENABLE": "off",
        }
        command = ["minio", "server", str(self.folder), "--address", self.address, "--quiet"]
        self.process = subprocess.Popen(command, env=os.environ | settings, stdout=subprocess.DEVNULL)
        eventually(lambda: urllib.request.urlopen(f"{self.endpoint}/minio/health/cluster", timeout=2).status == 200)
        return self

    def stop(self) -> None:
        self.process.kill()
        self.process.wait()

    def restart(self, secret_key: str) -> None:
        self.stop()
        self.use_key(secret_key)
        self.start()
