"""An Azurite blob server of the test's own."""

import base64
import json
import os
import socket
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Self

from azure.storage.blob import BlobServiceClient

from harness.certificates import Authority
from harness.minio import eventually, free_port

ACCOUNT = "test"
KEY = base64.b64encode(b"a shared key for the tests").decode()


def bearer(lifetime: int = 3600) -> str:
    """A token as Entra ID makes them. Azurite checks its claims, and not its signature."""
    now = int(time.time())
    claims = {"aud": "https://storage.azure.com", "iss": "https://sts.windows.net/tenant/", "exp": now + lifetime}
    parts = [{"alg": "RS256", "typ": "JWT"}, claims | {"iat": now - 7200, "nbf": now - 7200}, "signature"]
    return ".".join(base64.urlsafe_b64encode(json.dumps(part).encode()).decode().rstrip("=") for part in parts)


class Azurite:
    """With an authority it speaks TLS, and only then does it take bearer tokens."""

    def __init__(self, folder: Path, authority: Authority | None = None) -> None:
        self.folder, self.port = folder, free_port()
        self.endpoint = f"{'https' if authority else 'http'}://127.0.0.1:{self.port}"
        self.connection_string = f"AccountName={ACCOUNT};AccountKey={KEY};BlobEndpoint={self.endpoint}/{ACCOUNT};"
        self.options = ["--blobHost", "127.0.0.1", "--blobPort", str(self.port), "--location", str(folder)]
        if authority:
            for name, text in authority.issue("127.0.0.1").items():
                (folder / name).write_text(text)
            self.options += ["--oauth", "basic", "--cert", f"{folder}/tls.crt", "--key", f"{folder}/tls.key"]
        trusted = str(folder / "ca.crt") if authority else True
        self.blobs = BlobServiceClient.from_connection_string(self.connection_string, connection_verify=trusted)

    def start(self) -> Self:
        command = ["azurite-blob", *self.options, "--disableTelemetry", "--skipApiVersionCheck", "--silent"]
        settings = {"AZURITE_ACCOUNTS": f"{ACCOUNT}:{KEY}"}
        self.process = subprocess.Popen(command, env=os.environ | settings, stdout=subprocess.DEVNULL)
        eventually(self.listens)
        return self

    def listens(self) -> bool:
        with socket.create_connection(("127.0.0.1", self.port)):
            return True

    def serving(self) -> Iterator[Self]:
        """The body of a fixture."""
        try:
            yield self.start()
        finally:
            self.process.kill()
            self.process.wait()

    def stop(self) -> None:
        """Azurite saves its index of blobs only now and then, so a kill would lose what it has acknowledged."""
        self.process.terminate()
        self.process.wait()
