"""The tests' own codec agrees with KX's examples and with kola, so that it can stand for kdb+."""

from random import Random

import kola
import polars as pl
import pytest
from harness.kdb import Atom, Dictionary, Table, Vector, frame, message, parse
from harness.tickerplant import Process

KOLA = """010000004a000000 000003000000 0a0003000000757064 f5747261646500 6200630b000200000073796d00707800 000002000000
    0b00010000004100 090001000000000000000000f83f"""
KNOWN = [
    (Atom("i", 1), "010000000d000000fa01000000"),
    (Vector("i", [1]), "010000001200000006000100000001000000"),
    (
        Dictionary(Vector("s", ["a", "b"]), Vector("i", [2, 3])),
        "0100000021000000630b0002000000610062000600020000000200000003000000",
    ),
    ([b"upd", "trade", Table({"sym": Vector("s", ["A"]), "px": Vector("f", [1.5])})], KOLA),
]


@pytest.fixture
def process():
    yield from Process("me:secret").serving()


@pytest.mark.parametrize(("value", "text"), KNOWN)
def test_known_bytes(value, text):
    assert message(value) == bytes.fromhex(text)
    assert parse(bytes.fromhex(text)) == parse(message(value, order=">", compressed=True)) == value


def test_kola_calls_the_stand_in(process):
    table = pl.DataFrame({"sym": pl.Series(["A"], dtype=pl.Categorical), "px": [1.5]})
    kola.Q("127.0.0.1", process.port, user="me", passwd="secret").sync("upd", "trade", table)
    assert process.calls == [KNOWN[-1][0]]


def test_compression_is_kolas_byte_for_byte():
    varied = Random(1).choices([0, 1, 255, 256, 65_537, -1], k=2000)
    # kola compresses nothing under 10 MB.
    long = pl.Series(varied + [7] * 1_260_000)
    plain, packed = (bytes(kola.serialize_as_ipc_bytes6("async", packs, long)) for packs in (False, True))
    assert packed == frame(plain[8:], compressed=True)
    assert parse(message(Vector("j", varied), compressed=True)) == Vector("j", varied)
