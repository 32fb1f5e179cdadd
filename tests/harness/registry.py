"""A stand-in for a schema registry, written from its documented REST API. It does not judge compatibility."""

import base64
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit

MEDIA_TYPE = "application/vnd.schemaregistry.v1+json"


class Refusal(Exception):
    """An `error_code`, whose first three digits are the HTTP status, and a message."""


class Registry:
    """`login` is the `user:password` that requests must carry. `tls` is a server's SSLContext."""

    def __init__(self, host="127.0.0.1", login=None, tls=None):
        self.host, self.port, self.login, self.tls = host, 0, login, tls
        # The schema with id 1 comes first.
        self.schemas = []
        # The ids of each subject's versions.
        self.subjects = {}
        # A real registry turns a base64 FileDescriptorProto into .proto text and back. This one knows only these
        # pairs, text by base64, and gives any other schema as it was registered.
        self.sources = {}
        # When set, the error_code of every answer.
        self.fault = None
        self.requests = []
        self.lock = threading.RLock()

    def start(self):
        """Starts on the same port as last time, with the same schemas."""
        self.server = ThreadingHTTPServer((self.host, self.port), Handler)
        self.server.registry, self.port = self, self.server.server_port
        if self.tls:
            self.server.socket = self.tls.wrap_socket(self.server.socket, server_side=True)
        self.url = f"{'https' if self.tls else 'http'}://{self.host}:{self.port}"
        threading.Thread(target=self.server.serve_forever, args=[0.05], daemon=True).start()
        return self

    def serving(self):
        """The body of a fixture."""
        try:
            yield self.start()
        finally:
            self.stop()

    def stop(self):
        self.server.shutdown()
        self.server.server_close()

    def register(self, subject, body):
        """Returns the id. The same schema always has the same one, under any subject."""
        with self.lock:
            schema = stored(body)
            for reference in schema.get("references", []):
                self.version(reference["subject"], reference["version"])
            if schema not in self.schemas:
                self.schemas.append(schema)
            number, versions = self.schemas.index(schema) + 1, self.subjects.setdefault(subject, [])
            if number not in versions:
                versions.append(number)
            return number

    def schema(self, number, serialized=False):
        if not 1 <= number <= len(self.schemas):
            raise Refusal(40403, f"Schema {number} not found")
        schema = self.schemas[number - 1]
        spellings = {text: encoded for encoded, text in self.sources.items()} if serialized else self.sources
        return schema | {"schema": spellings.get(schema["schema"], schema["schema"])}

    def versions(self, subject):
        if subject not in self.subjects:
            raise Refusal(40401, f"Subject '{subject}' not found.")
        return self.subjects[subject]

    def version(self, subject, version, serialized=False):
        ids = self.versions(subject)
        version = len(ids) if version in ("latest", "-1", -1) else int(version)
        if not 1 <= version <= len(ids):
            raise Refusal(40402, f"Version {version} not found.")
        number = ids[version - 1]
        return {"subject": subject, "version": version, "id": number, **self.schema(number, serialized)}

    def look_up(self, subject, body):
        for version, number in enumerate(self.versions(subject), 1):
            if self.schemas[number - 1] == stored(body):
                return self.version(subject, version, serialized=body["schema"] in self.sources)
        raise Refusal(40403, "Schema not found")

    def answer(self, method, target, authorization, body):
        self.requests.append(f"{method} {target}")
        if self.fault:
            raise Refusal(self.fault, "Error in the backend data store")
        if self.login and authorization != f"Basic {base64.b64encode(self.login.encode()).decode()}":
            raise Refusal(401, "Unauthorized")
        url = urlsplit(target)
        serialized = parse_qs(url.query).get("format") == ["serialized"]
        match method, *map(unquote, url.path.split("/")[1:]):
            case "GET", "schemas", "ids", number:
                return self.schema(int(number), serialized)
            case "GET", "subjects":
                return list(self.subjects)
            case "GET", "subjects", subject, "versions":
                return list(range(1, len(self.versions(subject)) + 1))
            case "GET", "subjects", subject, "versions", version:
                return self.version(subject, version, serialized)
            case "POST", "subjects", subject, "versions":
                return {"id": self.register(subject, json.loads(body))}
            case "POST", "subjects", subject:
                return self.look_up(subject, json.loads(body))
        raise Refusal(404, "HTTP 404 Not Found")


def stored(body):
    """Answers leave out what is the default: the type AVRO, and an empty list of references."""
    if not isinstance(body.get("schema"), str) or body.get("schemaType") not in (None, "AVRO", "JSON", "PROTOBUF"):
        raise Refusal(42201, "Invalid schema")
    return {key: body[key] for key in ("schemaType", "references", "schema") if body.get(key) not in (None, [], "AVRO")}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        registry, body = self.server.registry, self.rfile.read(int(self.headers.get("Content-Length", 0)))
        try:
            if body and self.headers.get_content_type() not in (MEDIA_TYPE, "application/json"):
                raise Refusal(415, "HTTP 415 Unsupported Media Type")
            status, answer = 200, registry.answer(self.command, self.path, self.headers["Authorization"], body)
        except Refusal as refusal:
            code, message = refusal.args
            status, answer = int(str(code)[:3]), {"error_code": code, "message": message}
        text = json.dumps(answer).encode()
        self.send_response(status)
        self.send_header("Content-Type", MEDIA_TYPE)
        self.send_header("Content-Length", str(len(text)))
        self.end_headers()
        self.wfile.write(text)

    do_POST = do_GET

    def log_message(self, *_):
        pass
