"""The queries that pages show outside `console` blocks get an answer from the sample tables."""

import re
import subprocess
from itertools import takewhile

import pytest
from docs.fragments import MARKET, WEATHER
from docs.pages import ROOT, SHELLS, blocks
from harness.weir import TOKEN, Weir, pipeline

SHOWN = [(block, words) for block in blocks(*set(SHELLS) - {"console"}) for words in block.commands()]


def cases(wanted):
    return [pytest.param(words, id=str(block)) for block, words in SHOWN if wanted(words)]


@pytest.fixture(scope="module")
def loaded(tmp_path_factory):
    nodes = [
        {"name": "ingest", "readFiles": {"paths": [str(ROOT / "config/weather/data")]}},
        {"name": "decode", "decodeCsv": {}},
        {"name": "store", "writeDatabase": {"database": "weather", "table": "weather"}},
    ]
    with Weir(tmp_path_factory.mktemp("samples")) as weir:
        weir.declare(MARKET, WEATHER, pipeline(nodes))
        weir.run()
        weir.serve().unit("ingest").until("Finished")
        yield weir


@pytest.mark.parametrize("words", cases(lambda words: words[:2] == ["weir", "query"]))
def test_weir_query(words, loaded):
    local = takewhile(lambda word: word not in ("--data", "--server"), words[1:])
    assert loaded.command(*local).stdout


@pytest.mark.parametrize("words", cases(lambda words: words[0] == "curl" and "/servicegateway/" in " ".join(words)))
def test_curl(words, loaded):
    path = re.search(r"/servicegateway/[\w/]+", " ".join(words))[0]
    request = ["-H", f"Authorization: Bearer {TOKEN}", "-d", words[words.index("-d") + 1], loaded.servers[0].url + path]
    answer = subprocess.run(["curl", "-s", "--noproxy", "*", *request], capture_output=True, text=True, check=True)
    assert answer.stdout.startswith('{"header":{"rc":0'), answer.stdout


def test_sql_blocks(loaded):
    for block in blocks("sql"):
        for statement in re.split(r";\s*$", block.text.strip().removesuffix(";"), flags=re.MULTILINE):
            status, answer = loaded.servers[0].request("/servicegateway/sql", {"query": statement})
            assert status == 200, f"{block}: {answer}"
