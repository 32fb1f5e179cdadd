"""`workloadIdentity`, against stand-ins for the token services. Every address that a client could ask is set."""

import json
import time
from urllib.parse import parse_qsl

import boto3
import pytest
from connectors.clouds import Clouds, afresh
from formats.loads import CSV, Load
from formats.samples import NOTES, as_csv, notes
from harness.azurite import ACCOUNT, bearer
from harness.gcs import TOKEN, element
from harness.minio import ACCESS_KEY, SECRET_KEY
from harness.web import Service

ROWS = notes(range(3))
PROOF = "the-token-of-the-pod"


class Tokens(Service):
    def __init__(self, amazon, tls=None):
        super().__init__(tls)
        self.amazon, self.refuses = amazon, False

    def answer(self, request):
        fields, headers = request.query | dict(parse_qsl(request.body.decode())), request.headers
        if self.refuses:
            return 403, {}, json.dumps({"error": "invalid_client", "echo": fields}).encode()
        match request.route:
            case "/latest/api/token":
                text = "session"
            case "/latest/meta-data/iam/security-credentials/":
                text = "role"
            case "/latest/meta-data/iam/security-credentials/role" if headers["x-aws-ec2-metadata-token"] == "session":
                text = json.dumps(self.amazon | {"Token": self.amazon["SessionToken"]})
            case "/sts" if fields["WebIdentityToken"] == PROOF:
                result = "AssumeRoleWithWebIdentityResult"
                text = f"<Response><{result}>{element('Credentials', **self.amazon)}</{result}></Response>"
            case "/computeMetadata/v1/instance/service-accounts/default/token" if "metadata-flavor" in headers:
                text = json.dumps({"access_token": TOKEN, "expires_in": 3600})
            case "/tenant/oauth2/v2.0/token" if fields["client_assertion"] == PROOF:
                text = json.dumps({"access_token": bearer(), "expires_in": 3600})
            case "/identity" if headers["metadata"] == "true":
                text = json.dumps({"access_token": bearer(), "expires_on": str(int(time.time()) + 3600)})
            case _:
                return 400, {}, b""
        return 200, {}, text.encode()


@pytest.fixture(scope="module")
def clouds(tmp_path_factory):
    yield from Clouds(tmp_path_factory).serving()


@pytest.fixture(scope="module")
def services(clouds):
    """One in the clear and one with TLS. Their keys for Amazon are temporary ones that MinIO has issued."""
    keys = {"aws_access_key_id": ACCESS_KEY, "aws_secret_access_key": SECRET_KEY, "region_name": "us-east-1"}
    sts = boto3.client("sts", endpoint_url=clouds.minio.endpoint, **keys)
    amazon = sts.assume_role(RoleArn="arn:aws:iam::0:role/loader", RoleSessionName="test")["Credentials"]
    amazon["Expiration"] = amazon["Expiration"].isoformat()
    tls = clouds.authority.issue("127.0.0.1")
    return clouds.started(Tokens(amazon)), clouds.started(Tokens(amazon, tls))


@pytest.mark.parametrize("federated", [False, True])
def test_each_cloud_asks_its_token_service_only_when_told_to(weir, clouds, services, federated):
    (plain, secure), stores = services, [clouds.store(kind, weir) for kind in ("s3", "gcs", "azure-tls")]
    weir.env |= {
        "SSL_CERT_FILE": str(clouds.secure.folder / "ca.crt"),
        "AWS_METADATA_ENDPOINT": plain.endpoint,
        "AWS_ENDPOINT_URL_STS": f"{secure.endpoint}/sts",
        "GCE_METADATA_HOST": plain.address,
        "GCE_METADATA_IP": plain.address,
        "IDENTITY_ENDPOINT": f"{plain.endpoint}/identity",
        "AZURE_AUTHORITY_HOST": secure.endpoint,
        "AZURE_STORAGE_ACCOUNT": ACCOUNT,
    }
    if federated:
        proof = weir.land("proof", PROOF)
        weir.env |= {"AWS_WEB_IDENTITY_TOKEN_FILE": proof, "AWS_ROLE_ARN": "arn:aws:iam::0:role/loader"}
        weir.env |= {"AZURE_FEDERATED_TOKEN_FILE": proof, "AZURE_CLIENT_ID": "client", "AZURE_TENANT_ID": "tenant"}
    for store in stores:
        store.write("a.csv", as_csv(ROWS))

    def attempt(refuses=False, **options):
        for service in services:
            service.refuses, service.requests = refuses, []
        access = [{"endpoint": store.access["endpoint"], **options} for store in stores]
        return afresh(
            weir, *(Load(f"{it.url}/*.csv", [CSV], NOTES, own) for it, own in zip(stores, access, strict=True))
        )

    for load in attempt():
        load.refused()
    assert plain.requests + secure.requests == []

    for load in attempt(workloadIdentity=True):
        load.gave(ROWS)
    assert {request.route for request in secure.requests} == (
        {"/sts", "/tenant/oauth2/v2.0/token"} if federated else set()
    )

    for load in attempt(refuses=True, workloadIdentity=True):
        load.refused("403")
        assert PROOF not in load.failure
