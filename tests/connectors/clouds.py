"""A disk and a bucket in each cloud, seen from outside Weir, with the methods of `servers.stores`."""

import contextlib
import functools
import shutil
import tempfile
from itertools import count
from pathlib import Path

from deltalake import DeltaTable
from formats.loads import run
from harness.azurite import ACCOUNT, KEY, Azurite
from harness.certificates import Authority
from harness.gcs import TOKEN, Gcs, Object
from harness.minio import Minio
from harness.weir import DATABASE
from servers.stores import Bucket, Disk, Store

numbers = count()


def isolate(weir):
    """Leaves Weir no credentials but those that the test gives it."""
    theirs = ("AZURE_", "GOOGLE_", "GCE_", "IDENTITY_", "SSL_CERT_")
    weir.env = {name: value for name, value in weir.env.items() if not name.startswith(theirs)}
    weir.env["HOME"] = tempfile.mkdtemp(dir=weir.folder)


def afresh(weir, *loads):
    """Runs loads that have nothing to do with those of an earlier run."""
    shutil.rmtree(weir.data / "units", ignore_errors=True)
    return run(weir, *loads)


class Clouds(contextlib.ExitStack):
    """Starts each server when it is first wanted."""

    def __init__(self, folders):
        super().__init__()
        self.folders, self.authority = folders, Authority()

    def serving(self):
        """The body of a fixture."""
        with self:
            yield self

    def started(self, server):
        return self.enter_context(contextlib.contextmanager(server.serving)())

    minio = functools.cached_property(lambda self: self.started(Minio(self.folders.mktemp("minio"))))
    azurite = functools.cached_property(lambda self: self.started(Azurite(self.folders.mktemp("azurite"))))
    secure = functools.cached_property(lambda self: self.started(Azurite(self.folders.mktemp("tls"), self.authority)))
    gcs = functools.cached_property(lambda self: self.started(Gcs()))

    def store(self, kind, weir):
        isolate(weir)
        return {
            "disk": lambda: Disk(weir),
            "s3": lambda: Bucket(weir, self.minio),
            "azure": lambda: Container(weir, self.azurite),
            "azure-tls": lambda: Container(weir, self.secure),
            "gcs": lambda: GoogleBucket(weir, self.gcs),
        }[kind]()


class Remote(Store):
    def __init__(self, weir, scheme, server, **keys):
        self.folder, self.name = weir.folder, f"test-{next(numbers)}"
        weir.secret(scheme, **keys)
        self.root = f"{scheme}://{self.name}"
        self.url = f"{self.root}/store"
        self.access = {"endpoint": server.endpoint, "secretRef": {"name": scheme}}
        self.spec = {"url": self.url, **self.access}

    def delta(self, table):
        """Opens a copy of the table's log."""
        copy, log = Path(tempfile.mkdtemp(dir=self.folder), "_delta_log"), f"databases/{DATABASE}/{table}/_delta_log"
        copy.mkdir()
        for name in self.names(log):
            (copy / name).write_bytes(self.read(f"{log}/{name}"))
        return DeltaTable(copy.parent)


class Container(Remote):
    def __init__(self, weir, azurite):
        super().__init__(weir, "az", azurite, AZURE_STORAGE_ACCOUNT=ACCOUNT, AZURE_STORAGE_SHARED_KEY=KEY)
        self.blobs = azurite.blobs.create_container(self.name)

    def names(self, folder):
        prefix = f"store/{folder}/"
        return [name.removeprefix(prefix) for name in self.blobs.list_blob_names(name_starts_with=prefix)]

    def read(self, name):
        return self.blobs.download_blob(f"store/{name}").readall()

    def write(self, name, content):
        self.blobs.upload_blob(f"store/{name}", content, overwrite=True)

    def delete(self, name):
        self.blobs.delete_blob(f"store/{name}")


class GoogleBucket(Remote):
    def __init__(self, weir, gcs):
        super().__init__(weir, "gs", gcs, GOOGLE_STORAGE_TOKEN=TOKEN)
        self.objects = gcs.buckets[self.name] = {}

    def names(self, folder):
        prefix = f"store/{folder}/"
        return [name.removeprefix(prefix) for name in sorted(self.objects) if name.startswith(prefix)]

    def read(self, name):
        return self.objects[f"store/{name}"].content

    def write(self, name, content):
        self.objects[f"store/{name}"] = Object(content)

    def delete(self, name):
        del self.objects[f"store/{name}"]
