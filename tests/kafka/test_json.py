"""`decodeJson` on messages."""

from kafka.feeds import at, declare, finished, rows


def test_keys_in_any_order_with_escapes_and_nesting(weir, topic):
    topic.send(
        [
            r'{"id": 0, "note": "a\"b\\\n\u00e9\ud83c\udf0a", "quote": {"bids": [1.5, 2]}, "extra": {"id": 9}}',
            '{\n  "quote": {"asks": [], "bids": [3]},\n  "n\\u006fte": "日本",\n  "id": 1\n}\n',
            '[{"id": 2, "note": null, "quote": null}, {"id": 3, "note": "", "quote": {"bids": []}}]',
        ]
    )
    types = {"id": "long", "note": "string", "best": at("quote.bids[0]", "float"), "bids": at("quote.bids", "floats")}
    declare(weir, topic.reader(until="end"), types=types)
    assert "extra" in finished(weir)["ignoredColumns"]
    assert [list(row.values()) for row in rows(weir)] == [
        [0, 'a"b\\\né🌊', 1.5, [1.5, 2]],
        [1, "日本", 3, [3]],
        [2, None, None, None],
        [3, "", None, []],
    ]


def test_large_integers_and_nanosecond_epochs_are_exact(weir, topic):
    ids = [-(2**63), 2**53 + 1, 2**63 - 1]
    times = [1_772_461_800_123_456_789, "1772461800123456789", "2026.03.02D14:30:00.123456789"]
    topic.send([{"id": number, "time": time} for number, time in zip(ids, times, strict=True)])
    declare(weir, topic.reader(until="end"), types={"id": "long", "time": "timestamp"})
    weir.run()
    assert rows(weir) == [{"id": number, "time": "2026-03-02T14:30:00.123456789Z"} for number in ids]
