"""Builds and runs the programs in java/: two producers, and the jobs of Flink and Spark."""

import os
import subprocess
from pathlib import Path

from report import Cost, emptied

EVERY_PEER = ("Flink", "Spark")
# BENCH_JVM_PEERS names fewer, or none.
PEERS = os.environ.get("BENCH_JVM_PEERS", " ".join(EVERY_PEER)).split()
SOURCES = Path(__file__).with_name("java")
# A producer shares the cores with what is measured.
PRODUCER_OPTIONS = ["-Xmx256m", "-XX:+UseSerialGC", "-Dorg.slf4j.simpleLogger.defaultLogLevel=error"]
# What Spark's own launcher opens, of which Flink needs a part.
OPENED = "lang lang.invoke lang.reflect io net nio util util.concurrent util.concurrent.atomic"
PACKAGES = [*(f"java.{name}" for name in OPENED.split()), "sun.nio.ch", "sun.nio.cs", "sun.util.calendar"]
PEER_OPTIONS = [
    # The collector with the best throughput, and a heap that it need not grow.
    *("-XX:+UseParallelGC", "-Xms4g", "-Xmx4g"),
    *(f"--add-opens=java.base/{package}=ALL-UNNAMED" for package in PACKAGES),
]


def command(work: Path, program: str, jars: str, options: list[str]) -> list[str]:
    """Compiles a program, and returns the command that runs it."""
    classes = work / "out/classes"
    classes.mkdir(parents=True, exist_ok=True)
    javac = ["javac", "-J-XX:TieredStopAtLevel=1", "-proc:none", "-sourcepath", str(SOURCES), "-d", str(classes)]
    subprocess.run([*javac, "-cp", jars, SOURCES / f"{program}.java"], check=True)
    return ["java", *options, f"-Djava.io.tmpdir={classes}", "-cp", f"{classes}:{jars}", program]


def producer(work: Path, program: str) -> list[str]:
    return command(work, program, f"{os.environ['KAFKA_JARS']}/*", PRODUCER_OPTIONS)


def maven_jars(work: Path, peer: str) -> str:
    """Has Maven fetch a peer into its own cache."""
    listing = work / "out/classpath"
    goal = "org.apache.maven.plugins:maven-dependency-plugin:2.8:build-classpath"
    maven = ["mvn", "-B", "-q", "-f", str(SOURCES / f"{peer.lower()}.xml"), goal, f"-Dmdep.outputFile={listing}"]
    done = subprocess.run(maven, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return listing.read_text()


def run_peer(work: Path, peer: str, program: str, **settings: object) -> tuple[Cost, list[Path]]:
    """Has one JVM run a job twice, and returns what the second run took and the files that it wrote."""
    outs = [emptied(work / "out" / peer / run) for run in ("warm-up", "timed")]
    options = [*PEER_OPTIONS, *(f"-Dbench.{name}={value}" for name, value in settings.items())]
    arguments = [*command(work, program, maven_jars(work, peer), options), *map(str, outs)]
    environment = os.environ | {"SPARK_LOCAL_IP": "127.0.0.1", "SPARK_LOCAL_HOSTNAME": "127.0.0.1"}
    done = subprocess.run(arguments, env=environment, cwd=work / "out", capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-10_000:]
    _, cost = (Cost(*map(float, line.split())) for line in done.stdout.splitlines())
    # A file that Flink has not committed has a name that starts with a dot.
    return cost, list(outs[-1].glob("day=*/part-*"))
