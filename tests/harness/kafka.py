"""An Apache Kafka broker of the test's own: one KRaft node, from the jars in the folder that KAFKA_JARS names."""

import os
import socket
import subprocess
import time
import uuid
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Self

from confluent_kafka import KafkaException
from confluent_kafka.admin import AdminClient
from confluent_kafka.cimpl import NewTopic

from harness.certificates import Authority

USERNAME = "testuser"
PASSWORD = "testsecret"
MECHANISMS = ("PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512")
# The listeners, and their protocols. The two for SASL take every mechanism.
PLAIN = {"controller": "PLAINTEXT", "plain": "PLAINTEXT"}
SECURE = {"tls": "SSL", "mutual": "SSL", "sasl": "SASL_PLAINTEXT", "sasltls": "SASL_SSL"}
# Starts sooner and uses less CPU, at the cost of peak speed.
LIGHT_JVM = ["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"]
SETTINGS = {
    "process.roles": "broker,controller",
    "node.id": 1,
    "controller.listener.names": "CONTROLLER",
    "inter.broker.listener.name": "PLAIN",
    "auto.create.topics.enable": "false",
    "offsets.topic.num.partitions": 1,
    "offsets.topic.replication.factor": 1,
    "transaction.state.log.num.partitions": 1,
    "transaction.state.log.replication.factor": 1,
    "transaction.state.log.min.isr": 1,
    "group.initial.rebalance.delay.ms": 0,
    # Tests write messages with old timestamps.
    "log.retention.ms": -1,
    "log.cleaner.dedupe.buffer.size": 8 << 20,
    "log.cleaner.backoff.ms": 500,
    # A killed broker cannot register again until its session has ended.
    "broker.heartbeat.interval.ms": 250,
    "broker.session.timeout.ms": 3000,
}


def free_addresses(host: str, count: int) -> list[str]:
    with ExitStack() as stack:
        probes = [stack.enter_context(socket.create_server((host, 0))) for _ in range(count)]
        return [f"{host}:{probe.getsockname()[1]}" for probe in probes]


class Kafka:
    """`address` is the plain listener. `secure` adds those of SECURE to `addresses`; they trust `authority`."""

    def __init__(
        self,
        folder: Path,
        host: str = "127.0.0.1",
        secure: bool = False,
        heap: str = "384m",
        settings: Mapping[str, object] | None = None,
        light: bool = True,
    ) -> None:
        self.folder, self.host, self.secure = folder, host, secure
        self.log = folder / "broker.log"
        self.options = [f"-Xmx{heap}", *(LIGHT_JVM if light else [])]
        protocols = PLAIN | (SECURE if secure else {})
        self.addresses = dict(zip(protocols, free_addresses(host, len(protocols)), strict=True))
        self.address = self.addresses["plain"]
        self.authority = Authority()
        listeners = ",".join(f"{name.upper()}://{address}" for name, address in self.addresses.items())
        self.settings: dict[str, object] = {
            **SETTINGS,
            "log.dirs": folder / "data",
            "listeners": listeners,
            "advertised.listeners": listeners,
            "listener.security.protocol.map": ",".join(f"{name.upper()}:{kind}" for name, kind in protocols.items()),
            "controller.quorum.voters": f"1@{self.addresses['controller']}",
            **(self.security() if secure else {}),
            **(settings or {}),
        }
        self.process: subprocess.Popen[bytes] | None = None

    def security(self) -> dict[str, object]:
        keys = self.authority.issue(self.host, "host.test")
        settings: dict[str, object] = {
            "ssl.keystore.type": "PEM",
            "ssl.keystore.key": keys["tls.key"],
            "ssl.keystore.certificate.chain": keys["tls.crt"],
            "ssl.truststore.type": "PEM",
            "ssl.truststore.certificates": keys["ca.crt"],
            "listener.name.mutual.ssl.client.auth": "required",
            "sasl.enabled.mechanisms": ",".join(MECHANISMS),
        }
        plain = f'plain.PlainLoginModule required user_{USERNAME}="{PASSWORD}"'
        for listener in ("sasl", "sasltls"):
            for mechanism in MECHANISMS:
                module = plain if mechanism == "PLAIN" else "scram.ScramLoginModule required"
                name = f"listener.name.{listener}.{mechanism.lower()}.sasl.jaas.config"
                settings[name] = f"org.apache.kafka.common.security.{module};"
        return settings

    def java(self, *arguments: str | Path) -> list[str | Path]:
        jars = Path(os.environ.get("KAFKA_JARS", ""))
        assert any(jars.glob("kafka_*.jar")), "set KAFKA_JARS to a folder with the jars of tests/kafka/pom.xml"
        logging = ["defaultLogLevel=warn", "log.kafka.server.KafkaRaftServer=info"]
        properties = [f"-Dorg.slf4j.simpleLogger.{setting}" for setting in logging]
        return ["java", *self.options, *properties, f"-Djava.io.tmpdir={self.folder}", "-cp", jars / "*", *arguments]

    def format(self, properties: Path) -> None:
        users = [f"--add-scram={kind}=[name={USERNAME},password={PASSWORD}]" for kind in MECHANISMS[1:] if self.secure]
        tool = ["kafka.tools.StorageTool", "format", f"--config={properties}", f"--cluster-id={uuid.uuid4().hex[:21]}A"]
        done = subprocess.run(self.java(*tool, *users), capture_output=True, text=True, timeout=120)
        assert done.returncode == 0, done.stdout + done.stderr

    def start(self) -> Self:
        """Starts on the same ports and data as last time, and returns once it takes requests."""
        self.folder.mkdir(parents=True, exist_ok=True)
        properties = self.folder / "server.properties"
        lines = (f"{name}={value}".replace("\n", "\\n") for name, value in self.settings.items())
        properties.write_text("\n".join(lines))
        if not (self.folder / "data" / "meta.properties").exists():
            self.format(properties)
        with self.log.open("w") as output:
            self.process = subprocess.Popen(self.java("kafka.Kafka", properties), stdout=output, stderr=output)
        deadline = time.monotonic() + 120
        while "Kafka Server started" not in self.log.read_text():
            if self.process.poll() is not None or time.monotonic() > deadline:
                self.kill()
                raise RuntimeError(f"Kafka did not start: {self.log.read_text()}")
            time.sleep(0.1)
        return self

    def serving(self) -> Iterator[Self]:
        """The body of a fixture."""
        try:
            yield self.start()
        finally:
            self.kill()

    def stop(self) -> None:
        """Shuts down in good order."""
        if self.process:
            self.process.terminate()
            try:
                self.process.wait(timeout=60)
            finally:
                self.kill()

    def kill(self) -> None:
        if self.process:
            self.process.kill()
            self.process.wait()

    def restart(self, kill: bool = False) -> Self:
        if kill:
            self.kill()
        else:
            self.stop()
        return self.start()

    def admin(self) -> AdminClient:
        """A new client, which must be kept until its futures have their results."""
        return AdminClient({"bootstrap.servers": self.address, "log_level": 0})

    def create_topic(self, name: str, partitions: int = 1, config: Mapping[str, object] | None = None) -> str:
        """Returns the name, once every partition has a leader. `config` has keys such as `cleanup.policy`."""
        admin = self.admin()
        topic = NewTopic(name, partitions, 1, config={key: str(value) for key, value in (config or {}).items()})
        admin.create_topics([topic], request_timeout=60)[name].result()
        self.await_partitions(name, partitions)
        return name

    def await_partitions(self, topic: str, count: int) -> None:
        admin, deadline = self.admin(), time.monotonic() + 60
        while True:
            found = admin.list_topics(topic, timeout=60).topics[topic]
            if sum(partition.leader >= 0 for partition in found.partitions.values()) == count:
                return
            if time.monotonic() > deadline:
                raise KafkaException(found.error or f"{topic} does not have {count} partitions")
            time.sleep(0.02)
