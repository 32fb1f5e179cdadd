"""A stand-in for the XML API of Google Cloud Storage: the requests that object_store makes, less multipart uploads."""

import base64
import hashlib
import json
import time
from dataclasses import dataclass, field
from datetime import UTC, datetime
from email.utils import format_datetime
from itertools import count
from urllib.parse import unquote
from xml.sax.saxutils import escape

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import padding, rsa

from harness.web import Answer, Request, Service

TOKEN = "ya29.a-token-for-the-tests"
EMAIL = "loader@tests.invalid"
# Far fewer than Google's 1,000, so that listings are continued.
PAGE = 20

generations = count(1_700_000_000_000_000)


@dataclass
class Object:
    content: bytes
    generation: int = field(default_factory=lambda: next(generations))
    modified: datetime = field(default_factory=lambda: datetime.now(UTC))

    def __post_init__(self) -> None:
        self.tag = f'"{hashlib.md5(self.content).hexdigest()}"'

    def headers(self) -> dict[str, str]:
        modified = format_datetime(self.modified, usegmt=True)
        return {"ETag": self.tag, "Last-Modified": modified, "x-goog-generation": str(self.generation)}


def element(name: str, **children: object) -> str:
    return f"<{name}>{''.join(f'<{key}>{escape(str(value))}</{key}>' for key, value in children.items())}</{name}>"


def error(status: int, code: str, message: str, details: str = "") -> Answer:
    return status, {}, element("Error", Code=code, Message=message, Details=details).encode()


class ServiceAccount:
    def __init__(self) -> None:
        self.key = rsa.generate_private_key(65537, 2048)
        form = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
        self.pem = self.key.private_bytes(*form).decode()

    def json(self, **more: str) -> str:
        key = {"type": "service_account", "client_email": EMAIL, "private_key_id": "1", "private_key": self.pem}
        return json.dumps(key | more)

    def has_signed(self, token: str) -> bool:
        try:
            _, claims, signature = (base64.urlsafe_b64decode(part + "==") for part in token.split("."))
            signed = token.rpartition(".")[0].encode()
            self.key.public_key().verify(signature, signed, padding.PKCS1v15(), hashes.SHA256())
        except (ValueError, InvalidSignature):
            return False
        return bool(json.loads(claims)["iss"] == EMAIL and json.loads(claims)["exp"] > time.time())


class Gcs(Service):
    """It takes TOKEN, or a token signed by `account`."""

    def __init__(self) -> None:
        super().__init__()
        self.account = ServiceAccount()
        self.buckets: dict[str, dict[str, Object]] = {}
        # The buckets that anyone may read, and those that ignore the conditions of a put.
        self.public: set[str] = set()
        self.careless: set[str] = set()

    def answer(self, request: Request) -> Answer:
        bucket, _, key = request.route[1:].partition("/")
        token = request.headers.get("authorization", "").removeprefix("Bearer").strip()
        if token and token != TOKEN and not self.account.has_signed(token):
            # The token is echoed, so that a client that repeats the whole answer is found out.
            return error(401, "AuthenticationRequired", "Authentication required.", token)
        if bucket not in self.buckets:
            return error(404, "NoSuchBucket", "The specified bucket does not exist.")
        if not token and not (bucket in self.public and request.method in ("GET", "HEAD")):
            return error(403, "AccessDenied", "Access denied.")
        objects = self.buckets[bucket]
        if request.method == "POST":
            return error(501, "NotImplemented", "The stand-in has no multipart uploads.")
        if not key:
            return self.listing(objects, request.query)
        found = objects.get(key)
        if found is None and request.method != "PUT":
            return error(404, "NoSuchKey", "The specified key does not exist.")
        state = {"x-goog-if-generation-match": str(found.generation if found else 0), "if-match": found and found.tag}
        if bucket not in self.careless and any(request.headers.get(name, now) != now for name, now in state.items()):
            return error(412, "PreconditionFailed", "At least one of the pre-conditions you specified did not hold.")
        if request.method == "PUT":
            return self.put(objects, key, request)
        if request.method == "DELETE":
            del objects[key]
            return 204, {}, b""
        return self.get(objects[key], request.headers.get("range"))

    def put(self, objects: dict[str, Object], key: str, request: Request) -> Answer:
        content = request.body
        if source := request.headers.get("x-goog-copy-source"):
            bucket, _, name = unquote(source).lstrip("/").partition("/")
            if name not in self.buckets.get(bucket, {}):
                return error(404, "NoSuchKey", "The specified key does not exist.")
            content = self.buckets[bucket][name].content
        objects[key] = Object(content)
        return 200, objects[key].headers(), element("CopyObjectResult", ETag=objects[key].tag).encode() * bool(source)

    def get(self, found: Object, wanted: str | None) -> Answer:
        if wanted is None:
            return 200, found.headers(), found.content
        size, (first, last) = len(found.content), wanted.removeprefix("bytes=").split("-")
        start = int(first) if first else max(0, size - int(last))
        end = min(size, int(last) + 1) if first and last else size
        if start >= end:
            return error(416, "InvalidRange", "The requested range cannot be satisfied.")
        return 206, found.headers() | {"Content-Range": f"bytes {start}-{end - 1}/{size}"}, found.content[start:end]

    def listing(self, objects: dict[str, Object], query: dict[str, str]) -> Answer:
        prefix, delimiter = query.get("prefix", ""), query.get("delimiter")
        entries = {}
        for key, found in list(objects.items()):
            if not key.startswith(prefix) or key <= query.get("start-after", ""):
                continue
            if delimiter and delimiter in key[len(prefix) :]:
                folder = key[: key.index(delimiter, len(prefix)) + len(delimiter)]
                entries[folder] = element("CommonPrefixes", Prefix=folder)
            else:
                facts = {"Generation": found.generation, "LastModified": found.modified.isoformat(), "ETag": found.tag}
                entries[key] = element("Contents", Key=key, Size=len(found.content), **facts)
        names = sorted(name for name in entries if name > bytes.fromhex(query.get("continuation-token", "")).decode())
        text = "".join(entries[name] for name in names[:PAGE])
        if len(names) > PAGE:
            text += f"<NextContinuationToken>{names[PAGE - 1].encode().hex()}</NextContinuationToken>"
        return 200, {}, f"<ListBucketResult>{text}</ListBucketResult>".encode()
