"""The two kinds of storage, seen from outside Weir."""

import os

from deltalake import DeltaTable
from harness.minio import ACCESS_KEY, SECRET_KEY
from harness.weir import DATABASE

KEYS = {"AWS_ACCESS_KEY_ID": ACCESS_KEY, "AWS_SECRET_ACCESS_KEY": SECRET_KEY}


class Store:
    # The manifests' `storage`, and delta-rs's equivalent.
    spec = options = None

    def delta(self, table):
        return DeltaTable(f"{self.url}/databases/{DATABASE}/{table}", storage_options=self.options)

    def parquet_files(self, table):
        """The data files that exist, whether or not a version holds them."""
        names = self.names(f"databases/{DATABASE}/{table}")
        return {name for name in names if ".parquet" in name and not name.startswith("_delta_log/")}


class Disk(Store):
    def __init__(self, weir):
        self.root = weir.data
        self.url = str(weir.data)

    def names(self, folder):
        start = len(f"{self.root / folder}/")
        return sorted(f"{parent}/{name}"[start:] for parent, _, names in os.walk(self.root / folder) for name in names)

    def read(self, name):
        return (self.root / name).read_bytes()

    def write(self, name, content):
        (self.root / name).write_bytes(content)

    def delete(self, name):
        (self.root / name).unlink()


class Bucket(Store):
    """A new bucket, whose credentials are in the Secret `minio`."""

    def __init__(self, weir, minio):
        self.s3, self.name = minio.s3, f"test-{len(minio.s3.list_buckets()['Buckets'])}"
        self.s3.create_bucket(Bucket=self.name)
        weir.secret("minio", **KEYS)
        self.url = f"s3://{self.name}/store"
        self.access = {"endpoint": minio.endpoint, "secretRef": {"name": "minio"}}
        self.spec = {"url": self.url, **self.access}
        self.options = KEYS | {"AWS_ENDPOINT_URL": minio.endpoint, "AWS_REGION": "us-east-1", "AWS_ALLOW_HTTP": "true"}

    def names(self, folder):
        prefix = f"store/{folder}/"
        pages = self.s3.get_paginator("list_objects_v2").paginate(Bucket=self.name, Prefix=prefix)
        return [found["Key"].removeprefix(prefix) for page in pages for found in page.get("Contents", [])]

    def read(self, name):
        return self.s3.get_object(Bucket=self.name, Key=f"store/{name}")["Body"].read()

    def write(self, name, content):
        self.s3.put_object(Bucket=self.name, Key=f"store/{name}", Body=content)

    def delete(self, name):
        self.s3.delete_object(Bucket=self.name, Key=f"store/{name}")

    def upload(self, key, text):
        self.s3.put_object(Bucket=self.name, Key=key, Body=text.encode())
        return f"s3://{self.name}/{key}"

    def reader(self, *globs, **options):
        """The options of a `readS3` that watches this bucket."""
        paths = [f"s3://{self.name}/{glob}" for glob in globs]
        return {"paths": paths, "watch": True, "pollInterval": "100ms", **self.access, **options}
