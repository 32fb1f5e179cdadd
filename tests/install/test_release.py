"""Packs WEIR_BIN as a release, and uses each part of that outside the checkout. Needs `cargo` and `helm`."""

import csv
import json
import os
import re
import shutil
import subprocess
import sys
import tomllib
from importlib.metadata import distributions
from pathlib import Path

import pytest
import yaml
from harness.weir import binary

ROOT = Path(__file__).parents[2]
VERSION = tomllib.loads((ROOT / "Cargo.toml").read_text())["workspace"]["package"]["version"]


def run(*command, status=0, cwd=None, **env):
    done = subprocess.run(command, cwd=cwd, env=os.environ | env, capture_output=True, text=True, timeout=300)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stderr if status else done.stdout


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    folder = tmp_path_factory.mktemp("release")
    run(ROOT / "packaging/pack.sh", folder, WEIR_BIN=binary(), COMPRESSION="1")
    yield folder
    shutil.rmtree(folder)


@pytest.fixture(scope="module")
def unpacked(release, tmp_path_factory):
    (archive,), folder = release.glob("*.tar.gz"), tmp_path_factory.mktemp("unpacked")
    run("tar", "xzf", archive, cwd=folder)
    yield folder / archive.name.removesuffix(".tar.gz")
    shutil.rmtree(folder)


def test_each_part_has_the_one_version_and_a_checksum(release):
    system = os.uname()
    archive = f"weir-{VERSION}-{system.sysname.lower()}-{system.machine}.tar.gz"
    parts = {archive, f"weir-{VERSION}.tgz", f"weir_airflow-{VERSION}-py3-none-any.whl"}
    assert {path.name for path in release.iterdir()} == parts | {"SHA256SUMS"}
    assert set(run("sha256sum", "--check", "SHA256SUMS", cwd=release).splitlines()) == {f"{it}: OK" for it in parts}
    assert f"\n## {VERSION}" in (ROOT / "CHANGELOG.md").read_text()


def test_the_archive_has_the_plugin_completions_and_samples_that_are_valid(unpacked):
    assert run(unpacked / "kubectl-weir", "--version") == f"weir {VERSION}\n"
    assert (unpacked / "LICENSE").read_text() == (ROOT / "LICENSE").read_text()
    assert "-F _weir" in run("bash", "-c", "source completions/weir.bash && complete -p weir", cwd=unpacked)
    run("./weir", "check", "config/weather/weather.yaml", "config/trades/trades.yaml", cwd=unpacked)


@pytest.fixture(scope="module")
def notices(unpacked):
    """Each package's texts by its kind, name and version; and all the texts. Spacing is made plain."""
    listing, *rest = re.split(r"(?m)^=+ \[(\d+)\] =+$", (unpacked / "THIRD-PARTY-NOTICES").read_text())
    texts = {number: " ".join(text.split()) for number, text in zip(rest[::2], rest[1::2], strict=True)}
    entries = re.findall(r"(?m)^(crate|npm) (\S+) (\S+): .+\n((?: .+\n)*)", listing)
    packages = {tuple(key): " ".join(texts[it] for it in re.findall(r"\[(\d+)\]", files)) for *key, files in entries}
    return packages, list(texts.values())


def test_the_notices_have_a_text_for_each_package_and_none_twice(notices, unpacked):
    packages, texts = notices
    assert all(packages.values()) and len(set(texts)) == len(texts)
    # A panic's message has the path of its source.
    paths = re.findall(rb"/registry/src/[^/]+/([\w.+-]+)/src/", (unpacked / "weir").read_bytes())
    assert paths and set(paths) <= {f"{name}-{version}".encode() for kind, name, version in packages if kind == "crate"}
    names = {name for _, name, _ in packages}
    assert names >= json.loads((ROOT / "console/package.json").read_text())["dependencies"].keys()
    assert not names & {"weir", "proptest", "serde_derive", "eslint"}


@pytest.mark.parametrize(
    ("package", "words"),
    [
        ("rdkafka-sys", "Magnus Edenhill"),
        ("tikv-jemalloc-sys", "Jason Evans"),
        ("libz-sys", "Mark Adler"),
        ("zstd-sys", "For Zstandard software"),
        ("openssl-src", "https://www.apache.org/licenses/"),
        ("arrow", "The Apache Software Foundation"),
        ("kube", "Apache License Version 2.0"),
        ("@fontsource-variable/inter", "SIL OPEN FONT LICENSE"),
    ],
)
def test_the_notices_cover_c_libraries_fonts_and_packages_with_no_text(notices, package, words):
    assert any(words in text for (_, name, _), text in notices[0].items() if name == package)


def test_the_archive_runs_the_weather_job(unpacked):
    shown = run("config/demo/run.sh", cwd=unpacked, WEIR_BIN="./weir")
    files = (unpacked / "config/weather/data").glob("*.csv")
    sensors = [row["sensor"] for path in files for row in csv.DictReader(path.read_text().splitlines())]
    counts = dict(re.findall(r"^\| (\S+) +\| (\d+) +\| [-\d.]+ +\| 2022", shown, re.MULTILINE))
    assert sensors and counts == {sensor: str(sensors.count(sensor)) for sensor in set(sensors)}, shown


def test_the_archive_serves_the_console(unpacked, weir, monkeypatch):
    monkeypatch.setenv("WEIR_BIN", str(unpacked / "weir"))
    weir.manifest = unpacked / "config/demo/weather.yaml"
    server = weir.serve()
    status, page = server.request("/")
    assets = re.findall(r'="\.(/assets/[^"]+)"', page)
    assert status == 200 and any(asset.endswith(".js") for asset in assets), page
    assert {server.request(asset)[0] for asset in assets} == {200}


def test_the_chart_has_the_crds_and_runs_the_image_of_its_version(release):
    made = run("helm", "template", "weir", release / f"weir-{VERSION}.tgz", "--kube-version=1.34.0")
    kinds = [it["spec"]["names"]["kind"] for it in yaml.safe_load_all(made) if it and "names" in it.get("spec", {})]
    assert sorted(kinds) == ["Database", "Pipeline", "PipelineUnit"]
    assert set(re.findall(r'^ +image: "?([^"\s]+)', made, re.MULTILINE)) == {f"weir:{VERSION}"}


def test_the_wheel_installs_as_a_provider_with_all_its_modules(release, tmp_path):
    (wheel,) = release.glob("*.whl")
    run(sys.executable, "-m", "pip", "install", "--no-index", "--no-deps", "--no-compile", "--target", tmp_path, wheel)
    (installed,) = distributions(path=[str(tmp_path)])
    assert [entry.group for entry in installed.entry_points] == ["apache_airflow_provider"]
    sources = ROOT / "integrations/airflow/src/weir_airflow"
    assert {it.name for it in (tmp_path / sources.name).iterdir()} == {it.name for it in sources.glob("*.*")}


def test_a_binary_with_no_console_is_not_packed(tmp_path):
    refusal = run(ROOT / "packaging/pack.sh", tmp_path, status=1, WEIR_BIN=shutil.which("true"))
    assert "has no console; run `make console`" in refusal
    assert not list(tmp_path.iterdir())
