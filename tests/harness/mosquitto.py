"""A Mosquitto broker of the test's own, which keeps its sessions across a restart."""

import contextlib
import getpass
import socket
import socketserver
import subprocess
import threading
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, Self

from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion

from harness.certificates import Authority
from harness.minio import eventually, free_port
from harness.served import Served

USERNAME = "weir"
PASSWORD = "mqtt-secret"


class Mosquitto(Served):
    """Listens in plain on `port`, with TLS on `tls_port`, and with mutual TLS on `mutual_port`.

    `settings` are those of mosquitto.conf. Unless they allow anonymous clients, each port needs the password.
    """

    def __init__(self, folder: Path, **settings: str | int) -> None:
        self.folder, self.authority = folder, Authority()
        self.port, self.tls_port, self.mutual_port = free_port(), free_port(), free_port()
        self.url = f"tcp://127.0.0.1:{self.port}"
        self.settings: dict[str, str | int] = {
            # As root it would otherwise become a user that cannot read the folder.
            "user": getpass.getuser(),
            "password_file": f"{folder}/passwords",
            "persistence": "true",
            "persistence_location": f"{folder}/",
            "max_queued_messages": 0,
            "set_tcp_nodelay": "true",
            **settings,
        }
        folder.mkdir(parents=True, exist_ok=True)
        for name, text in self.authority.issue("127.0.0.1").items():
            (folder / name).write_text(text)
        subprocess.run(["mosquitto_passwd", "-b", "-c", folder / "passwords", USERNAME, PASSWORD], check=True)

    def start(self) -> Self:
        tls = [f"cafile {self.folder}/ca.crt", f"certfile {self.folder}/tls.crt", f"keyfile {self.folder}/tls.key"]
        lines = [f"{name} {value}" for name, value in self.settings.items()]
        lines += [f"listener {self.port} 127.0.0.1", f"listener {self.tls_port} 127.0.0.1", *tls]
        lines += [f"listener {self.mutual_port} 127.0.0.1", *tls, "require_certificate true", ""]
        (self.folder / "mosquitto.conf").write_text("\n".join(lines))
        with (self.folder / "log").open("a") as log:
            self.process = subprocess.Popen(["mosquitto", "-c", self.folder / "mosquitto.conf"], stdout=log, stderr=log)

        def listens() -> bool:
            if self.process.poll() is not None:
                raise RuntimeError(f"mosquitto ended: {self.log()}")
            with socket.create_connection(("127.0.0.1", self.mutual_port)):
                return True

        eventually(listens, interval=0.01)
        return self

    def stop(self) -> None:
        """Lets it save its sessions first."""
        self.process.terminate()
        self.process.wait()

    def log(self) -> str:
        return (self.folder / "log").read_text()

    def publish(self, topic: str, payloads: Iterable[bytes | str], qos: int = 1, retain: bool = False) -> None:
        """Returns once the broker has them all. One call takes up to 65,000."""
        client = Client(CallbackAPIVersion.VERSION2)
        client.username_pw_set(USERNAME, PASSWORD)
        client.connect("127.0.0.1", self.port)
        sent = [client.publish(topic, payload, qos, retain) for payload in payloads]
        # Nothing answers a message at QoS 0, so one that is answered follows it.
        sent.append(client.publish("harness/sent", qos=1))
        for message in sent:
            while not message.is_published():
                assert not client.loop(), self.log()
        client.disconnect()


def refusing_version_5(broker: Mosquitto) -> Iterator[str]:
    """The body of a fixture: the address of a proxy that refuses every version but 3.1.1, as that standard says to."""

    def copy(source: socket.socket, target: socket.socket) -> None:
        with contextlib.suppress(OSError):
            while data := source.recv(1 << 16):
                target.sendall(data)
        with contextlib.suppress(OSError):
            target.shutdown(socket.SHUT_RDWR)

    def handle(client: socket.socket, *_: object) -> Any:
        greeting = client.recv(1 << 16)
        if b"MQTT\x04" not in greeting:
            return client.sendall(b"\x20\x02\x00\x01")
        with socket.create_connection(("127.0.0.1", broker.port)) as onward:
            onward.sendall(greeting)
            threading.Thread(target=copy, args=(onward, client), daemon=True).start()
            copy(client, onward)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), handle) as proxy:
        proxy.daemon_threads = True
        threading.Thread(target=proxy.serve_forever, args=(0.02,), daemon=True).start()
        yield f"127.0.0.1:{proxy.server_address[1]}"
        proxy.shutdown()
