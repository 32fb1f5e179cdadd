"""`readAzure`, `readGcs` and `readParquet`: each kind of credential, right and wrong."""

import base64
import json
from datetime import UTC, datetime, timedelta

import pytest
from azure.storage.blob import generate_container_sas
from connectors.clouds import Clouds, afresh
from formats.loads import CSV, Load, run
from formats.samples import NOTES, as_csv, as_parquet, as_table, notes
from harness.azurite import ACCOUNT, KEY, bearer
from harness.gcs import TOKEN, ServiceAccount

ROWS = notes(range(3))
WRONG_KEY = base64.b64encode(b"hunter2hunter2").decode()


@pytest.fixture(scope="module")
def clouds(tmp_path_factory):
    yield from Clouds(tmp_path_factory).serving()


def signature(store, key=KEY):
    tomorrow = datetime.now(UTC) + timedelta(days=1)
    return generate_container_sas(ACCOUNT, store.name, account_key=key, permission="rl", expiry=tomorrow)


def reading(weir, store, keys=None, path="in/*.csv", **options):
    """A load of ROWS, with a Secret of its own if there are keys."""
    store.write("in/a.csv", as_csv(ROWS))
    load = Load(f"{store.url}/{path}", [CSV], NOTES, {"endpoint": store.access["endpoint"], **options})
    if keys:
        weir.secret(load.name, **keys)
        load.options["secretRef"] = {"name": load.name}
    return load


def check(weir, good, bad=(), secrets=()):
    """`bad` pairs each load with words of its refusal."""
    afresh(weir, *good, *(load for load, _ in bad))
    for load in good:
        load.gave(ROWS)
    for load, words in bad:
        assert words in (load.failure or "") and load.rows == [], (load.failure, words)
        assert not any(secret in load.failure for secret in ["hunter2", *secrets]), load.failure


def test_azure_secrets(weir, clouds):
    store = clouds.store("azure", weir)
    whole, sas, forged = clouds.azurite.connection_string, signature(store), signature(store, WRONG_KEY)

    def load(keys, **options):
        return reading(weir, store, keys, **{"account": ACCOUNT} | options)

    aliased = load({"token": KEY})
    aliased.path = aliased.path.replace("az://", "ms://")
    profiles = {"prod.token": KEY, "prod.AZURE_STORAGE_ACCOUNT": ACCOUNT, "dev.token": WRONG_KEY, "token": WRONG_KEY}
    signed_string = f"BlobEndpoint={clouds.azurite.endpoint}/{ACCOUNT};SharedAccessSignature={sas}"
    good = [
        aliased,
        load({"AZURE_STORAGE_SHARED_KEY": KEY + "\n", "AZURE_STORAGE_ACCOUNT": ACCOUNT}, account=None),
        load({"AZURE_STORAGE_SHARED_KEY": KEY, "AZURE_STORAGE_ACCOUNT": "other"}, path="in/a.csv"),
        load({"AZURE_STORAGE_SAS_TOKEN": sas}),
        load({"AZURE_STORAGE_SAS_TOKEN": "?" + sas}, path="**/*.csv"),
        load({"AZURE_STORAGE_CONNECTION_STRING": whole}, account=None, endpoint=None),
        load({"AZURE_STORAGE_CONNECTION_STRING": signed_string}, account=None, endpoint=None),
        *(load({name: value}) for name in ("token", "AZURE_STORAGE_TOKEN") for value in (KEY, sas, whole)),
        load(profiles, profile="prod", account=None),
    ]
    bad = [
        (load({"token": WRONG_KEY}), "AuthorizationFailure"),
        (load({"token": WRONG_KEY}, path="in/a.csv"), "403"),
        (load({"token": forged}), "AuthorizationFailure"),
        (load({"token": whole.replace(KEY, WRONG_KEY)}), "AuthorizationFailure"),
        (load({"token": "hunter2!"}), "shared key is not base64"),
        (load({"token": "sig=hunter2&sv"}), "SAS"),
        (load({"token": "hunter2.\nhunter2"}), "line break"),
        (load({"password": "hunter2"}), "needs a shared key, a token or a connection string"),
        (load({"token": KEY}, account=None), "needs `account`"),
        (load({"token": KEY}, account="a/b"), "an Azure account"),
        (load(profiles, profile="dev"), "AuthorizationFailure"),
        (load(profiles, profile="pord"), "has no profile `pord`"),
        (load(None), "AuthorizationFailure"),
    ]
    check(weir, good, bad, [KEY, WRONG_KEY, forged.partition("sig=")[2][:12], "sig="])


def test_azure_environment_and_a_public_container(weir, clouds):
    store, plain = clouds.store("azure", weir), weir.env
    for name, value in {
        "SHARED_KEY": KEY,
        "SAS_TOKEN": signature(store),
        "CONNECTION_STRING": clouds.azurite.connection_string,
        "TOKEN": KEY,
    }.items():
        weir.env = plain | {f"AZURE_STORAGE_{name}": value, "AZURE_STORAGE_ACCOUNT": ACCOUNT}
        # A Secret is never made up for by the environment.
        check(weir, [reading(weir, store)], [(reading(weir, store, {"other": "x"}), "needs a shared key")])

    weir.env = plain
    store.blobs.set_container_access_policy({}, public_access="container")
    check(weir, [reading(weir, store, account=ACCOUNT)])


def test_azure_bearer_tokens_and_the_trust_store(weir, clouds):
    store, expired = clouds.store("azure-tls", weir), bearer(-3600)
    store.write("a.parquet", as_parquet(as_table(ROWS)))
    (weir.folder / "ca.pem").write_text(clouds.authority.certificate)
    weir.secret("whole", text=clouds.secure.connection_string)
    whole = {"valueFrom": {"secretKeyRef": {"name": "whole", "key": "text"}}}

    def load(keys=None, **options):
        load = reading(weir, store, keys, "*.parquet", **{"account": ACCOUNT, "trustStore": "ca.pem"} | options)
        load.decoders = []
        return load

    good = [load({"token": bearer()}), load(connectionString=whole, account=None, endpoint=None)]
    bad = [
        (load({"token": expired}), "AuthenticationFailed"),
        (load({"token": KEY}, trustStore=None), "certificate"),
        (load({"token": KEY}, trustStore="absent.pem"), "cannot use the trust store"),
        (load({"token": KEY}, trustStore="manifest.yaml"), "has no PEM certificates"),
    ]
    check(weir, good, bad, [KEY, expired])


def test_google_secrets(weir, clouds):
    store, account, stranger = clouds.store("gcs", weir), clouds.gcs.account, ServiceAccount()

    def load(keys, **options):
        return reading(weir, store, keys, **options)

    profiles = {"prod.key.json": account.json(), "dev.key.json": stranger.json(), "ops.token": TOKEN}
    good = [
        load({"anything": account.json(), "README": "not a key"}),
        load({"key.json": account.json(gcs_base_url=clouds.gcs.endpoint)}, endpoint=None),
        load({"GOOGLE_STORAGE_TOKEN": TOKEN + "\n"}, path="in/a.csv"),
        load({"token": TOKEN}, path="**/*.csv"),
        load({"token": TOKEN, "labels.json": '{"team": "data"}'}),
        load(profiles, profile="prod"),
        load(profiles, profile="ops"),
    ]
    bad = [
        (load({"token": "hunter2"}), "AuthenticationRequired"),
        (load({"token": "hunter2\nhunter2"}), "line break"),
        (load(profiles, profile="dev"), "AuthenticationRequired"),
        (load({"key.json": account.json(private_key="hunter2")}), "key"),
        (load({"key.json": account.json(disable_oauth="hunter2")}), "JSON key"),
        (load({"key.json": json.dumps({"type": "authorized_user", "client_secret": "hunter2"})}), "client_id"),
        (load({"key.json": json.dumps({"type": "external_account"})}), "`external_account`"),
        (load({"key.json": account.json()[:-40]}), "needs a JSON key"),
        (load({"token": TOKEN}, project="a b"), "a project"),
        (load(None), "AccessDenied"),
    ]
    check(weir, good, bad, [TOKEN, "eyJ", stranger.pem.split()[5], account.pem.split()[5]])


def test_google_environment_project_and_a_public_bucket(weir, clouds):
    store, plain = clouds.store("gcs", weir), weir.env
    key = weir.land("key.json", clouds.gcs.account.json())
    clouds.gcs.requests.clear()
    for variable in ({"GOOGLE_APPLICATION_CREDENTIALS": key}, {"GOOGLE_STORAGE_TOKEN": TOKEN}):
        weir.env = plain | variable
        check(weir, [reading(weir, store, project="my-project")])
    assert {request.headers["x-goog-project-id"] for request in clouds.gcs.requests} == {"my-project"}

    weir.env = plain | {"GOOGLE_APPLICATION_CREDENTIALS": key + ".absent"}
    check(weir, [], [(reading(weir, store), "key.json.absent")])

    weir.env = plain
    clouds.gcs.public.add(store.name)
    check(weir, [reading(weir, store)])


@pytest.mark.parametrize("kind", ["s3", "azure", "gcs"])
def test_globs_awkward_names_and_parquet_of_many_blocks(weir, clouds, kind):
    store, many = clouds.store(kind, weir), notes(range(20_000))
    names = ["a b.csv", "100%.csv", "a+b&c=d.csv", "größe#1?.csv", "%20.csv", *(f"{n}.csv" for n in range(20))]
    for number, name in enumerate([*names, "deep/er.csv", ".hidden.csv", "a.csv.part"]):
        store.write(f"in/{name}", as_csv(notes([number])))
    store.write("in/empty.csv", b"")
    padded = as_table(many).append_column("padding", [[b"x" * 300] * len(many)])
    store.write("big.parquet", as_parquet(padded, compression="none", use_dictionary=False, row_group_size=7000))

    flat, folder, deep, literal, parquet, absent = run(
        weir,
        *(
            Load(f"{store.url}/{glob}", [CSV], NOTES, store.access)
            for glob in ("in/*.csv", "in/", "in/**", "in/100%.csv")
        ),
        *(Load(f"{store.url}/{name}", [], NOTES, store.access) for name in ("big.parquet", "absent.parquet")),
    )

    flat.gave(notes(range(len(names))))
    folder.gave(flat.rows)
    deep.gave(notes(range(len(names) + 1)))
    literal.gave(notes([1]))
    parquet.gave(many)
    absent.refused()
