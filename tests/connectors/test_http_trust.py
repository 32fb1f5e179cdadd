"""`readHttp`: credentials, TLS and redirects, which `writeHttp` shares."""

import base64
import ssl
from contextlib import ExitStack, contextmanager

import pytest
from connectors.fetches import secret_key
from connectors.test_read_http import ONE, http
from formats.loads import run
from harness.certificates import Authority
from harness.web import Reply, Web

AUTHORITY = Authority()
SERVER = AUTHORITY.issue("127.0.0.1")


@pytest.fixture
def start():
    with ExitStack() as stack:
        yield lambda *args: stack.enter_context(contextmanager(Web(*args).serving)())


def moved(to, status=302):
    return Reply(status=status, headers={"Location": to})


def tls(name):
    return {"secretRef": {"name": name}}


def test_a_secret_gives_a_token_or_a_password(weir, start):
    web = start()
    weir.secret("api", **{"token": "t-secret", "prod.username": "ann", "prod.password": "p:é-secret", "odd.key": "k"})
    weir.secret("lines", value="a-secret\nb-secret")
    api = {"secretRef": {"name": "api"}}
    cases = [
        (http(web.on("/bearer", ONE), **api), [(1,)]),
        (http(web.on("/basic", ONE), **api, profile="prod"), [(1,)]),
        (http(web.on("/own", ONE), **api, headers={"Authorization": "Key 1"}), [(1,)]),
        (http(web.url("/"), **api, profile="test"), "Secret `api` has no profile `test`"),
        (http(web.url("/"), **api, profile="odd"), "needs `token`, or `username` and `password`"),
        (http(web.url("/"), headers={"X": secret_key("api", "none")}), "Secret `api` has no key `none`"),
        (http(web.url("/"), headers={"X": secret_key("lines", "value")}), "the header `X` holds a line break"),
        (http(web.on("/no", Reply(b"t-secret is wrong", 403)) + "?key=q-secret", **api), "/no answered 403"),
        (http(web.on("/bad", Reply(b"id\nx\n")) + "?key=q-secret", **api), "/bad, line 2"),
        (http(web.on("/on", moved("/no?key=r-secret")), **api), "/no answered 403"),
    ]

    run(weir, *(fetch for fetch, _ in cases))

    for fetch, outcome in cases:
        fetch.came_to(outcome)
    sent = [web.asked(path)[0].headers["authorization"] for path in ("/bearer", "/basic", "/own")]
    assert sent == ["Bearer t-secret", "Basic " + base64.b64encode("ann:p:é-secret".encode()).decode(), "Key 1"]
    again = weir.run(status=1)
    assert "-secret" not in again.stdout + again.stderr and web.asked("/") == []
    logs = [path for path in (weir.data / "units").rglob("*") if path.is_file()]
    assert logs and not any(b"-secret" in path.read_bytes() for path in logs)


def test_redirects_are_followed_up_to_the_limit(weir, start):
    web = start()
    for hop in range(1, 7):
        web.on(f"/hop/{hop}", moved(str(hop - 1)))
    web.on("/hop/0", ONE)
    posts = {it: web.on(f"/{it}", moved(web.on(f"/{it}/to", ONE), it)) for it in (301, 302, 303, 307, 308)}
    cases = [
        (http(web.url("/hop/5")), [(1,)]),
        (http(web.url("/hop/6")), "redirects more than 5 times"),
        (http(web.url("/hop/6"), maxRedirects=6), [(1,)]),
        (http(web.url("/hop/1"), maxRedirects=0), "redirects more than 0 times"),
        (http(web.url("/hop/1"), followRedirects=False), "answered 302"),
        (http(web.on("/nowhere", Reply(status=302))), "answered 302"),
        (http(web.on("/file", moved(f"file://{weir.land('a.csv', 'id')}"))), "where this request may not go"),
        *((http(url, method="POST", body="b", headers={"X-Key": "k"}), [(1,)]) for url in posts.values()),
    ]

    run(weir, *(fetch for fetch, _ in cases))

    for fetch, outcome in cases:
        fetch.came_to(outcome)
    arrived = [(it.method, it.body, it.headers["x-key"]) for status in posts for it in web.asked(f"/{status}/to")]
    assert arrived == [("GET", b"", "k")] * 3 + [("POST", b"b", "k")] * 2


def test_nothing_secret_follows_a_redirect_to_another_origin(weir, start):
    own, other, plain = start(AUTHORITY.issue("127.0.0.1", "localhost")), start(SERVER), start()
    weir.secret("api", token="t-secret", body="b-secret")
    weir.secret("client", **AUTHORITY.issue("client"))
    headers = {"X-Key": secret_key("api", "token"), "Cookie": "c-secret", "Content-Type": "text/x"}
    options = {"secretRef": {"name": "api"}, "tls": tls("client"), "headers": headers}
    targets = [
        other.on("/away", ONE),
        plain.on("/away", ONE),
        own.on("/away", ONE).replace("127.0.0.1", "localhost"),
        other.on("/back", moved(own.url("/away"))),
    ]
    followed = [http(own.on(f"/{n}", moved(to)) + "?key=q-secret", **options) for n, to in enumerate(targets)]
    keeping = own.on("/post", moved(other.on("/posted", ONE), 307))
    followed.append(http(keeping, method="POST", body="open", **options))
    held = http(keeping, method="POST", body=secret_key("api", "body"), **options)

    run(weir, *followed, held)

    for fetch in followed:
        fetch.gave([(1,)])
    held.refused("where this request may not go")
    first = own.asked("/0")[0]
    assert first.has_certificate and first.headers["authorization"] == "Bearer t-secret"
    strangers = other.requests + plain.requests + own.asked("/away")
    assert len(strangers) == 6
    for request in strangers:
        assert not request.has_certificate and "secret" not in repr(request)
        assert request.headers.get("content-type") == ("text/x" if request.body else None)


def test_a_server_is_verified_unless_that_is_waived(weir, start):
    url, misnamed = start(SERVER).on("/", ONE), start(AUTHORITY.issue("elsewhere.invalid")).on("/", ONE)
    mutual = start(SERVER, ssl.CERT_REQUIRED).on("/", ONE)
    weir.secret("ca", **{"ca.crt": AUTHORITY.certificate})
    weir.secret("other", **{"ca.crt": Authority("other").certificate})
    weir.secret("client", **AUTHORITY.issue("client", password="key-secret"))
    weir.secret("locked", **AUTHORITY.issue("client", password="key-secret") | {"password": "wrong"})
    cases = [
        (http(url, tls=tls("ca")), [(1,)]),
        (http(url), "is not good by `ca.crt`"),
        (http(url, tls=tls("other")), "is not good by `ca.crt`"),
        (http(misnamed, tls=tls("ca")), "is not good by `ca.crt`"),
        (http(misnamed, acceptUnverifiedCertificates=True), [(1,)]),
        (http(mutual, tls=tls("client")), [(1,)]),
        (http(mutual, tls=tls("ca")), "client certificate"),
        (http(mutual, tls=tls("locked")), "`password` is wrong"),
    ]

    run(weir, *(fetch for fetch, _ in cases))

    for fetch, outcome in cases:
        fetch.came_to(outcome)
