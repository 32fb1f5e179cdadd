"""These tests run inside `kind/local-cluster.sh exec`, with the image loaded: `run.sh` does both."""

import pytest
from harness.kafka import Kafka
from harness.minio import SECRET_KEY, Minio

pytest.register_assert_rewrite("cluster.kube", "cluster.faults", "kafka.load", "kafka.topics")

from cluster.kube import CHART, NODE, SYSTEM, Installation, Namespace, Tenant, pod_endpoint, run  # noqa: E402


@pytest.fixture(scope="session")
def minio(tmp_path_factory):
    server = Minio(tmp_path_factory.mktemp("minio"), host=NODE).start()
    server.s3.create_bucket(Bucket="lake")
    yield server
    server.stop()


@pytest.fixture
def rotating(minio):
    """For a test that changes MinIO's password."""
    yield
    minio.restart(SECRET_KEY)


@pytest.fixture(scope="session")
def kafka(tmp_path_factory):
    yield from Kafka(tmp_path_factory.mktemp("kafka"), host=NODE, secure=True).serving()


@pytest.fixture(scope="session")
def storage_values(minio):
    return ["storage.url=s3://lake/weir", f"storage.endpoint={pod_endpoint(minio)}", "storage.secretRef.name=minio"]


@pytest.fixture(scope="session")
def packaged_chart(tmp_path_factory):
    """As a release has it."""
    folder = tmp_path_factory.mktemp("chart")
    run("helm", "package", CHART, "--destination", folder)
    return next(folder.glob("*.tgz"))


@pytest.fixture(scope="session", autouse=True)
def system(storage_values, packaged_chart):
    assert run("kubectl", "config", "current-context").strip() == "local", "run these tests with run.sh"
    installation = Installation(SYSTEM)
    if not run("kubectl", "get", "namespace", SYSTEM, "--ignore-not-found"):
        installation.create()
    installation.uninstall()
    installation.helm("install", *storage_values, chart=packaged_chart)
    return installation


@pytest.fixture
def tenant(minio):
    with Tenant(minio) as tenant:
        yield tenant


@pytest.fixture(scope="module")
def running(minio):
    """A namespace, shared by a file's tests, whose pipeline runs."""
    with Tenant(minio) as tenant:
        tenant.start()
        yield tenant


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.failed:
        for namespace in item.funcargs.values():
            if isinstance(namespace, Namespace):
                report.sections.append((f"namespace {namespace.name}", namespace.describe()))
    return report
