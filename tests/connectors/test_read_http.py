"""`readHttp`: requests, bodies, errors and retries."""

import gzip
import io
import threading

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from connectors.fetches import ID, Fetch, secret_key, serve, trigger
from formats.loads import CSV, GZIP, JSON, PARQUET, run
from harness.minio import eventually
from harness.web import Reply, Web

ONE = Reply(b"id\n1\n")
MANY, ROWS = b"id\n" + b"".join(b"%d\n" % n for n in range(20_000)), [(n,) for n in range(20_000)]


@pytest.fixture
def web():
    yield from Web().serving()


def http(url, *decoders, types=ID, **options):
    return Fetch("readHttp", decoders or [CSV], types, {"url": url, **options}, direct=False)


def test_each_method_goes_with_its_headers_and_body(weir, web):
    weir.secret("api", key="k-secret\n", body='{"password": "é"}')
    headers = {"X-Key": secret_key("api", "key"), "Content-Type": "application/json", "User-Agent": "mine"}
    methods = ["GET", "POST", "PUT", "PATCH", "DELETE"]
    fetches = [http(web.on(f"/{it}", ONE) + "?a=b%20c", method=it, headers=headers, body="text") for it in methods]
    fetches += [http(web.on("/secret", ONE), method="POST", body=secret_key("api", "body"))]
    fetches += [http(web.on("/plain", ONE), processRequestSynchronously=True)]
    head = http(web.on("/head", ONE), method="HEAD")

    run(weir, *fetches, head)

    for fetch in fetches:
        fetch.gave([(1,)])
    head.gave([])
    for method in methods:
        [request] = web.asked(f"/{method}")
        assert (request.method, request.path, request.body) == (method, f"/{method}?a=b%20c", b"text")
        assert [request.headers[name.lower()] for name in headers] == ["k-secret", "application/json", "mine"]
    assert web.asked("/secret")[0].body.decode() == '{"password": "é"}'
    [plain] = web.asked("/plain")
    assert (plain.method, plain.body, plain.headers["user-agent"][:5]) == ("GET", b"", "weir/")


def test_a_body_is_decoded_whatever_its_form(weir, web):
    pq.write_table(pa.table({"id": range(20_000), "more": range(20_000)}), parquet := io.BytesIO(), row_group_size=7000)
    two_members = gzip.compress(MANY[:5000]) + gzip.compress(MANY[5000:])
    # The `charset` is not for these decoders.
    binary = {"Content-Type": "application/octet-stream; charset=utf-16"}
    cases = [
        (http(web.on("/chunked", Reply(MANY, is_chunked=True))), ROWS),
        (http(web.on("/gzip", Reply(two_members, headers=binary)), GZIP, CSV), ROWS),
        (http(web.on("/coded", Reply(two_members, headers={"Content-Encoding": "gzip"})), GZIP, CSV), ROWS),
        (http(web.on("/parquet", Reply(parquet.getvalue(), headers=binary)), PARQUET), ROWS),
        (http(web.on("/json", Reply(b'[{"id": 1}, {"id": 2}]')), JSON), [(1,), (2,)]),
        (http(web.on("/none", Reply(status=204)), JSON), []),
        (http(web.on("/no-parquet", Reply(status=204)), PARQUET), []),
        (http(web.on("/short-gzip", Reply(two_members[:-20])), GZIP, CSV), f"answer from {web.url('/short-gzip')}"),
        (http(web.on("/short-parquet", Reply(parquet.getvalue()[:-20])), PARQUET), "/short-parquet"),
        (http(web.on("/bad", Reply(MANY + b"x\n"))), "/bad, line 20002, column `id`"),
    ]

    run(weir, *(fetch for fetch, _ in cases), checkpointInterval="10ms")

    for fetch, outcome in cases:
        fetch.came_to(outcome)


def test_text_is_converted_from_the_charset_that_is_stated(weir, web):
    def stating(charset, encoding, decoder=CSV, **options):
        text = '{"id": "café €"}' if decoder is JSON else "id\ncafé €\n"
        reply = Reply(text.encode(encoding), headers={"Content-Type": f"text/plain; {charset}"})
        return http(web.on(f"/{len(web.scripts)}", reply), decoder, types={"id": "string"}, **options)

    good = [
        stating("charset=UTF-8", "utf-8"),
        stating('Charset="Windows-1252"; header=present', "cp1252"),
        stating("charset=iso-8859-15", "iso-8859-15", JSON),
        stating("charset=utf-16le", "utf-16-le"),
        stating("charset=utf-16", "utf-16"),
        stating("charset=iso-8859-1", "utf-8", returnBinaryData=True),
        stating("charset=iso-8859-1", "cp1252", {"decodeCsv": {"encoding": "windows-1252"}}),
    ]
    unknown, untrue = stating("charset=klingon", "utf-8"), stating("charset=utf-8", "cp1252")

    run(weir, *good, unknown, untrue)

    for fetch in good:
        fetch.gave([("café €",)])
    unknown.refused("klingon", "returnBinaryData")
    untrue.refused("UTF-8")


def test_what_may_pass_is_retried_and_leaves_nothing_behind(weir, web):
    mishaps = [Reply(status=status) for status in (408, 429, 500, 503)]
    mishaps += [Reply(status=429, headers={"Retry-After": it}) for it in ("0", "Fri, 31 Dec 1999 23:59:59 GMT")]
    mishaps += [Reply(MANY, cut=cut, stalls=stalls) for cut in (-1, 5003) for stalls in (False, True)]
    mishaps += [Reply(MANY, cut=5003, is_chunked=True)]
    fetches = [http(web.on(f"/{n}", it, ONE), timeout="1s", maxRetryAttempts=3) for n, it in enumerate(mishaps)]

    run(weir, *fetches)

    for number, fetch in enumerate(fetches):
        fetch.gave([(1,)])
        assert len(web.asked(f"/{number}")) >= 2


def test_an_error_fails_the_unit_once_the_retries_are_spent(weir, web):
    cases = [(503, 2, 3), (429, 0, 1), (404, 2, 1), (401, 2, 1), (304, 2, 1)]
    fetches = [http(web.on(f"/{it}", Reply(status=it)), maxRetryAttempts=retries) for it, retries, _ in cases]

    run(weir, *fetches)

    for fetch, (status, _, requests) in zip(fetches, cases, strict=True):
        fetch.refused(f"{web.url(f'/{status}')} answered {status}")
        assert len(web.asked(f"/{status}")) == requests


def test_without_reject_errors_an_error_is_decoded_if_it_can_be(weir, web):
    page = b"<html>\n<h1>Not found</h1>\n</html>\n"
    cases = [
        (Reply(b"id\n7\n", 404), [CSV], [(7,)]),
        (Reply(b'{"id": 7}', 500), [JSON], [(7,)]),
        *((Reply(page, 404), decoders, []) for decoders in ([CSV], [JSON], [PARQUET], [GZIP, CSV])),
        (Reply(b'{"error": "no such thing"}', 404), [JSON], []),
        (Reply(b"id\n7\nsorry\n", 404), [CSV], []),
        (Reply(page, 404, {"Content-Type": "text/html; charset=klingon"}), [CSV], []),
        (Reply(page, 200), [CSV], "has no column `id`"),
    ]
    options = {"rejectErrors": False, "maxRetryAttempts": 1}
    fetches = [http(web.on(f"/{n}", reply), *decoders, **options) for n, (reply, decoders, _) in enumerate(cases)]

    run(weir, *fetches)

    for fetch, (_, _, outcome) in zip(fetches, cases, strict=True):
        fetch.came_to(outcome)


def test_a_server_that_is_silent_or_cuts_its_answers_short_is_waited_for(weir, web):
    silent = http(web.on("/silent", Reply(cut=-1, stalls=True)) + "?key=q-secret", timeout="200ms", maxRetryAttempts=0)
    short = http(web.on("/short", Reply(MANY, cut=5003)) + "?key=q-secret", maxRetryAttempts=0)
    units = serve(weir, silent, short)
    units[0].until("Starting", saying=f"cannot reach {web.url('/silent')}: operation timed out", interval=0.01)
    units[1].until("Starting", saying=web.url("/short"), interval=0.01)

    for path in web.scripts:
        web.on(path, ONE)

    for fetch in (silent, short):
        fetch.until(weir, [(1,)])
    assert "q-secret" not in units[0].server.output()


def test_each_trigger_is_one_request_even_if_its_answer_meets_a_crash(weir, web):
    url = web.on("/", Reply(b"id,extra\n1,x\n"), Reply(MANY, cut=5003, stalls=True), Reply(b"id\n2\n"))
    fetch = http(url, trigger="api", timeout="60s")
    [unit] = serve(weir, fetch)
    trigger(unit, "first")
    trigger(unit, "first")
    assert unit.finish(key="a")["ignoredColumns"] == ["extra"]
    trigger(unit, "second")
    eventually(lambda: len(web.requests) == 2, interval=0.01)
    unit.server.kill()

    [unit] = serve(weir, fetch)

    assert unit.finish(key="b")["rowsRead"] == 1
    fetch.until(weir, [(1,), (2,)])
    assert len(web.requests) == 3


def test_a_roll_waits_for_the_triggers_that_were_waiting_and_for_no_later_one(weir, web):
    rolled = threading.Event()
    [unit] = serve(weir, http(web.on("/", lambda _: rolled.wait(60) and ONE), trigger="api", timeout="60s"))
    for key in "abc":
        trigger(unit, key)
    assert unit.roll(key="first")[0] == 202
    trigger(unit, "d")

    rolled.set()

    assert [unit.finish(key=key)["requestsRun"] for key in ("first", "second")] == [3, 1]


def test_a_schedule_reads_again_and_once_does_not(weir, web):
    replies = [Reply(b"id\n%d\n" % n) for n in range(3)]
    often, once = http(web.on("/often", *replies, Reply()), trigger={"every": "200ms"}), http(web.on("/once", ONE))
    units = serve(weir, often, once)
    often.until(weir, [(0,), (1,), (2,)])
    units[1].until("Finished")
    units[0].server.stop()

    run(weir, once)

    once.gave([(1,)])
    assert len(web.asked("/once")) == 1
