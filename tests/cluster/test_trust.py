"""What each identity may do."""

import base64
import os
import subprocess

import grpc
import pytest
from cluster.kube import SYSTEM, WEIR, WORKER, may, name_of, until


@pytest.mark.parametrize("component", ["controller", "gateway"])
def test_the_installation_cannot_read_secrets(running, component):
    account = f"{SYSTEM}:weir-{component}"
    assert may(running.name, account, "list pipelineunits")
    for namespace in (SYSTEM, running.name):
        for action in ["get secrets", "list secrets", "watch secrets", "create pods", "update pipelines"]:
            assert not may(namespace, account, action), action


@pytest.mark.parametrize(
    ("role", "allowed"),
    [("viewer", [True, False, False]), ("orchestrator", [True, True, False]), ("editor", [True, True, True])],
)
def test_the_roles(running, role, allowed):
    running.kubectl(
        "create", "rolebinding", role, f"--clusterrole=weir-{role}", f"--serviceaccount={running.name}:{role}"
    )
    actions = ["watch pipelineunits", "patch pipelineunits --subresource=status", "create pipelines"]
    assert [may(running.name, f"{running.name}:{role}", action) for action in actions] == allowed


def field(number, text):
    """A short string in Protobuf."""
    return bytes([number << 3 | 2, len(text)]) + text.encode()


def test_a_workers_token_cannot_speak_for_another_pipeline(system, running):
    (pod,) = running.pods(WORKER)
    bound = ["--audience=weir-controller", "--bound-object-kind=Pod", f"--bound-object-name={name_of(pod)}"]
    token = running.kubectl("create", "token", "default", *bound).strip()
    call = {"metadata": [("authorization", f"Bearer {token}")], "timeout": 60}
    authority = base64.b64decode(system.get("secret/weir-controller-tls")["data"]["ca.crt"])
    options = [("grpc.ssl_target_name_override", f"weir-controller.{SYSTEM}.svc"), ("grpc.enable_http_proxy", 0)]
    address = f"{system.leader()['status']['podIP']}:8443"
    with grpc.secure_channel(address, grpc.ssl_channel_credentials(authority), options) as channel:
        # The only calls that name a pipeline. A worker's own call names nothing: its token does.
        for method in ("KeyOf", "Ask"):
            with pytest.raises(grpc.RpcError, match="only the gateway may ask"):
                channel.unary_unary(f"/weir.v1.Control/{method}")(field(1, running.name) + field(2, "other"), **call)


def test_a_worker_has_no_token_for_the_api_server(running):
    (pod,) = running.pods(WORKER)
    sources = [source for volume in pod["spec"]["volumes"] for source in volume.get("projected", {}).get("sources", [])]
    assert [source["serviceAccountToken"]["audience"] for source in sources] == ["weir-controller"]


@pytest.mark.parametrize(
    ("audience", "refusal"),
    [
        (None, "a token is needed"),
        ([], "the token is not valid for the controller"),
        (["--audience=weir-controller"], "the token is not a worker pod's"),
    ],
    ids=["no token", "an API token", "a token of no pod"],
)
def test_the_controller_talks_only_to_worker_pods(system, running, tmp_path, audience, refusal):
    token, log = tmp_path / "token", tmp_path / "log"
    token.write_text("" if audience is None else running.kubectl("create", "token", "default", *audience))
    settings = {
        "WEIR_CONTROLLER": f"https://weir-controller.{SYSTEM}.svc:8443",
        "WEIR_CONTROLLER_CA": base64.b64decode(system.get("secret/weir-controller-tls")["data"]["ca.crt"]).decode(),
        # The certificate has the short name, which pods complete with this search domain.
        "LOCALDOMAIN": "cluster.local",
    }
    with log.open("w") as errors:
        command = [WEIR, "worker", "--token-file", token, "--listen", "127.0.0.1:0"]
        worker = subprocess.Popen(command, env=os.environ | settings, stderr=errors)
    try:
        until(lambda: "the controller" in log.read_text())
    finally:
        worker.kill()
        worker.wait()
    assert refusal in log.read_text()
    assert "connected to the controller" not in log.read_text()
