"""Message classes made by Google's own compiler, so that Weir is judged by another implementation."""

import base64
import tempfile
from importlib.resources import files
from pathlib import Path

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from grpc_tools import protoc

PROTO3 = 'syntax = "proto3";\n'


def message_class(name, definition, imports=None):
    """`imports` has the text of each file that the definition imports, besides Google's."""
    with tempfile.TemporaryDirectory() as folder:
        for file, text in {"main.proto": definition, **(imports or {})}.items():
            Path(folder, file).parent.mkdir(exist_ok=True)
            Path(folder, file).write_text(text)
        options = [f"-I{folder}", f"-I{files('grpc_tools') / '_proto'}", "--include_imports", f"-o{folder}/set"]
        assert protoc.main(["protoc", *options, "main.proto"]) == 0, definition
        compiled = descriptor_pb2.FileDescriptorSet.FromString(Path(folder, "set").read_bytes())
    pool = descriptor_pool.DescriptorPool()
    for file in compiled.file:
        pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName(name))


def serialized(file):
    """A file's descriptor, as the confluent-kafka serializer registers it."""
    return base64.b64encode(file.serialized_pb).decode()
