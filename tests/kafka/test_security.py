"""TLS and SASL, with the right credentials and the wrong ones."""

import pytest
from harness.certificates import Authority
from harness.kafka import MECHANISMS, PASSWORD, USERNAME
from harness.weir import pipeline
from kafka.feeds import await_ids, declare, failure, ids, relay
from kafka.topics import events

TLS = {"tls": {"secretRef": {"name": "tls"}}}
SASL = {"secretRef": {"name": "login"}}
KEY_PASSWORD = "opens-the-key"
WRONG = "not-the-secret"


@pytest.fixture
def source(topic):
    topic.send(events(range(3)))
    return topic


@pytest.fixture
def trust(kafka):
    return {"ca.crt": kafka.authority.certificate}


@pytest.fixture
def copies(weir, source, topics):
    """Whether a pipeline can both read and write through a listener."""

    def check(listener, **options):
        target = topics()
        weir.declare(
            pipeline(relay(source.reader(listener, until="end", **options), target.access(listener, **options)))
        )
        weir.run()
        return target.ids(3) == [0, 1, 2]

    return check


def refusal(weir):
    """The unit's message. Neither it nor the log shows a secret."""
    message = failure(weir)
    shown = message + weir.servers[-1].output()
    assert not [secret for secret in (PASSWORD, KEY_PASSWORD, WRONG, "PRIVATE KEY") if secret in shown]
    return message


def test_tls(weir, copies, trust):
    weir.secret("tls", **trust)
    assert copies("tls", **TLS)


@pytest.mark.parametrize("password", [None, KEY_PASSWORD], ids=["plain key", "encrypted key"])
def test_mutual_tls(weir, kafka, copies, password):
    weir.secret("tls", **kafka.authority.issue("weir", password=password))
    assert copies("mutual", **TLS)


@pytest.mark.parametrize("mechanism", MECHANISMS)
def test_sasl_over_tls(weir, copies, trust, mechanism):
    weir.secret("tls", **trust)
    weir.secret("login", username=USERNAME, password=PASSWORD, mechanism=mechanism)
    assert copies("sasltls", **TLS, **SASL)


def test_sasl_is_plain_by_default_and_takes_files_that_end_in_a_newline(weir, copies):
    weir.secret("login", username=f"{USERNAME}\n", password=f"{PASSWORD}\n")
    assert copies("sasl", **SASL)


def test_options_from_a_secret(weir, source):
    options = {
        "security.protocol": "sasl_plaintext",
        "sasl.mechanism": "SCRAM-SHA-256",
        "sasl.username": USERNAME,
        "sasl.password": {"valueFrom": {"secretKeyRef": {"name": "hub", "key": "connection"}}},
    }
    declare(weir, source.reader("sasl", until="end", options=options))
    assert "hub" in refusal(weir)
    weir.secret("hub", connection=WRONG)
    assert "password" in refusal(weir)

    weir.secret("hub", connection=PASSWORD)
    weir.run()
    assert ids(weir) == [0, 1, 2]


@pytest.mark.parametrize("listener", ["tls", "mutual"])
def test_the_wrong_authority(weir, kafka, source, listener):
    weir.secret("tls", **kafka.authority.issue("weir") | {"ca.crt": Authority("stranger").certificate})
    declare(weir, source.reader(listener, **TLS))
    message = refusal(weir)
    assert "ca.crt" in message and "client certificate" not in message


def test_the_systems_authorities_do_not_vouch_for_a_private_one(weir, source):
    declare(weir, source.reader("tls", tls={}))
    assert "ca.crt" in refusal(weir)


def test_a_certificate_for_another_host(weir, kafka, source, trust):
    weir.secret("tls", **trust)
    address = kafka.addresses["tls"].replace(kafka.host, "localhost")
    declare(weir, source.reader(brokers=[address], until="end", **TLS))
    message = refusal(weir)
    assert "certificate" in message and address in message


@pytest.mark.parametrize("signer", [None, "stranger", "authority"], ids=["none", "a stranger's", "a namesake's"])
def test_a_client_certificate_that_the_broker_does_not_take(weir, source, trust, signer):
    weir.secret("tls", **(Authority(signer).issue("weir") if signer else {}) | trust)
    declare(weir, source.reader("mutual", **TLS))
    assert "client certificate" in refusal(weir)


def test_a_key_that_is_not_the_certificates(weir, kafka, source):
    weir.secret("tls", **kafka.authority.issue("weir") | {"tls.key": kafka.authority.issue("other")["tls.key"]})
    declare(weir, source.reader("mutual", **TLS))
    assert "tls.key" in refusal(weir)


@pytest.mark.parametrize("given", [{"password": WRONG}, {}], ids=["wrong", "missing"])
def test_the_keys_password(weir, kafka, source, given):
    files = kafka.authority.issue("weir", password=KEY_PASSWORD)
    del files["password"]
    weir.secret("tls", **files, **given)
    declare(weir, source.reader("mutual", **TLS))
    assert "password" in refusal(weir)


@pytest.mark.parametrize("mechanism", MECHANISMS[:2])
def test_the_wrong_sasl_password(weir, source, mechanism):
    weir.secret("login", username=USERNAME, password=WRONG, mechanism=mechanism)
    declare(weir, source.reader("sasl", **SASL))
    assert "password" in refusal(weir)


def test_a_writer_says_which_too(weir, source, topics):
    weir.secret("login", username=USERNAME, password=WRONG)
    weir.declare(pipeline(relay(source.reader(until="end"), topics().access("sasl", **SASL))))
    assert "password" in refusal(weir)


def test_mending_the_secret_is_enough(weir, kafka, source, trust):
    weir.secret("tls", **trust)
    declare(weir, source.reader("mutual", **TLS))
    weir.serve().unit("feed").until("Failed", saying="client certificate")
    weir.secret("tls", **kafka.authority.issue("weir"))
    await_ids(weir, range(3))
