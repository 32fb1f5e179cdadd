"""Input and tables in MinIO, with a delay on each request."""

import statistics
import subprocess
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any
from unittest.mock import patch

import peers
import polars as pl
import weir
from datasets import START_NS, TITLES, TRADES, Dataset, Format
from harness.minio import ACCESS_KEY, SECRET_KEY, Minio
from loads import check
from report import emptied, peer_row, peer_table, race, timed, timing, wanted
from unusual import TINY

DELAY_SECONDS = 0.03
BUCKET = "bench"
REPEATS = 3
REQUESTS = 20
GETS_AT_ONCE = 64


@dataclass
class Store:
    # It is reached directly for what is not timed.
    minio: Minio
    slow_endpoint: str

    @property
    def settings(self) -> dict[str, str]:
        keys = {"AWS_ACCESS_KEY_ID": ACCESS_KEY, "AWS_SECRET_ACCESS_KEY": SECRET_KEY}
        return keys | {"AWS_ENDPOINT_URL": self.slow_endpoint, "AWS_REGION": "us-east-1"}

    @property
    def for_polars(self) -> dict[str, Any]:
        options = {name.lower(): value for name, value in self.settings.items()} | {"aws_allow_http": "true"}
        return {"storage_options": options, "credential_provider": None}

    def upload(self, folder: Path) -> list[str]:
        def put(file: Path) -> str:
            self.minio.s3.put_object(Bucket=BUCKET, Key=(key := f"{folder.name}/{file.name}"), Body=file.read_bytes())
            return key

        with ThreadPoolExecutor(4) as pool:
            return list(pool.map(put, folder.iterdir()))

    def download(self, prefix: str, folder: Path) -> Path:
        for page in self.minio.s3.get_paginator("list_objects_v2").paginate(Bucket=BUCKET, Prefix=f"{prefix}/"):
            for found in page["Contents"]:
                file = folder / found["Key"].removeprefix(f"{prefix}/")
                file.parent.mkdir(parents=True, exist_ok=True)
                self.minio.s3.download_file(BUCKET, found["Key"], str(file))
        return folder

    def curl(self, keys: list[str], *options: str) -> None:
        signed = ["--aws-sigv4", "aws:amz:us-east-1:s3", "-u", f"{ACCESS_KEY}:{SECRET_KEY}"]
        signed += ["-H", "x-amz-content-sha256: UNSIGNED-PAYLOAD"]
        urls = (f"{self.slow_endpoint}/{BUCKET}/{key}" for key in keys)
        command = ["curl", "-sSf", "--no-progress-meter", "--fail-early", *signed, *options, *urls]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)


@contextmanager
def slow_store(work: Path) -> Iterator[Store]:
    with contextmanager(Minio(emptied(work / "out/minio")).serving)() as minio:
        minio.s3.create_bucket(Bucket=BUCKET)
        proxy = [sys.executable, str(Path(__file__).with_name("delay.py")), minio.address.split(":")[1]]
        with subprocess.Popen([*proxy, str(DELAY_SECONDS)], stdout=subprocess.PIPE) as process:
            try:
                assert process.stdout
                store = Store(minio, f"http://127.0.0.1:{int(process.stdout.readline())}")
                with patch.dict(weir.ENVIRONMENT, store.settings):
                    yield store
            finally:
                process.kill()


def remote(work: Path, scale: float) -> None:
    reads: list[tuple[str, Dataset, float, Format]] = [
        ("8 large files", TRADES, 1 / 4, "csv"),
        ("8 large files", TRADES, 1 / 4, "parquet"),
        ("2,000 tiny files", TINY, 1 / 5, "csv"),
    ]
    with slow_store(work) as store:
        peer_table("Job")
        for name, dataset, share, form in reads:
            if wanted(title := f"Reading {name}, {TITLES[form]}"):
                read(store, work, title, dataset, form, dataset.files(work, scale * share, form))
        for title, measure in (("Loading into a table there", write), ("An idle roll", roll), ("A lookup", look_up)):
            if wanted(title):
                measure(store, work, title, TRADES.files(work, scale / 4))


def read(store: Store, work: Path, title: str, dataset: Dataset, form: Format, source: Path) -> None:
    keys, url = store.upload(source), f"s3://{BUCKET}/{source.name}"
    reader = {"readS3": {"paths": [f"{url}/*.{form}"]}}
    decoders: list[weir.Node] = [{kind: {}} for kind in weir.DECODERS[form]]
    manifest = weir.write_pipeline(dataset, reader, decoders, weir.kept_folder(work, title), direct=True)

    def with_polars(out: Path) -> None:
        peers.save_with_polars(peers.scan_with_polars(dataset, form, url, **store.for_polars), out)

    bare = timing(lambda _: store.curl(keys, "-Z", "--parallel-immediate", "--parallel-max", str(GETS_AT_ONCE)))
    seconds = race(work, REPEATS, {"Weir": weir.running(manifest), "Polars": timing(with_polars), "bare": bare})
    check(dataset, work, "Polars")
    peer_row(title, seconds["Weir"], "Polars", seconds["Polars"])
    peer_row(title, seconds["Weir"], f"bare `GET`s, {GETS_AT_ONCE} at once", seconds["bare"], target=None)


def write(store: Store, work: Path, title: str, source: Path) -> None:
    manifest, numbers, prefixes = weir.write_manifest(TRADES, source, weir.kept_folder(work, title)), count(), {}

    def fresh(name: str) -> str:
        prefixes[name] = f"out-{next(numbers)}"
        return f"s3://{BUCKET}/{prefixes[name]}"

    ours = timing(lambda _: weir.command("run", manifest, fresh("Weir")))
    rows = peers.scan_with_polars(TRADES, "csv", source)
    theirs = timing(lambda _: peers.save_with_polars(rows, fresh("Polars"), **store.for_polars))
    seconds = race(work, REPEATS, {"Weir": ours, "Polars": theirs})
    for name, prefix in prefixes.items():
        store.download(prefix, work / "out" / name)
    check(TRADES, work, "Polars")
    peer_row(title, seconds["Weir"], "Polars", seconds["Polars"])


def roll(store: Store, work: Path, title: str, _: Path) -> None:
    nothing = emptied(work / "out/in")
    with weir.serve(weir.write_manifest(TRADES, nothing, nothing, watch=True), f"s3://{BUCKET}/idle") as server:
        server.roll(0)
        ours = statistics.median(timed(partial(server.roll, term + 1))[0] for term in range(REQUESTS))
    bare = timed(lambda: store.curl([f"put/{number}" for number in range(REQUESTS)], "-X", "PUT", "-d", "{}"))[0]
    peer_row(title, ours / 1000, "a bare `PUT`", bare / REQUESTS / 1000, target=None)


def look_up(store: Store, work: Path, title: str, source: Path) -> None:
    manifest, data = weir.write_manifest(TRADES, source, weir.kept_folder(work, title)), f"s3://{BUCKET}/sorted"
    for verb in ("run", "maintain"):
        weir.command(verb, manifest, data)
    copy = store.download("sorted", emptied(work / "out/Weir"))
    files = weir.published_files(copy)
    symbols = pl.read_parquet(files, columns=["sym"])["sym"].unique().sort().sample(REQUESTS, seed=1)
    rows = pl.scan_parquet([f"{data}/{file.relative_to(copy)}" for file in files], **store.for_polars)
    ours, theirs = [], []
    with weir.serve(manifest, data) as server:
        for hour, symbol in enumerate(symbols):
            start = datetime.fromtimestamp(START_NS // 10**9, UTC) + timedelta(hours=2 * hour)
            end = start + timedelta(hours=1)
            where = f"sym = '{symbol}' AND time >= '{start:%FT%TZ}' AND time < '{end:%FT%TZ}'"
            taken, answer = timed(partial(server.sql, f"SELECT trade_id, price FROM t WHERE {where}"))
            ours.append(taken)
            found = rows.filter(pl.col("time").is_between(start, end, "left"), sym=symbol).select("trade_id", "price")
            taken, expected = timed(found.collect)
            theirs.append(taken)
            assert sorted(pl.DataFrame(answer).rows()) == sorted(expected.rows()), where
    peer_row(title, statistics.median(ours) / 1000, "Polars", statistics.median(theirs) / 1000)
