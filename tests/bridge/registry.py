"""A stand-in for a Schema Registry, with Confluent's own serializers to write through it."""

import json
from base64 import b64encode
from urllib.parse import parse_qs, unquote, urlsplit

from confluent_kafka.schema_registry import Schema, SchemaReference, SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext
from google.protobuf import descriptor_pb2, descriptor_pool, json_format, message_factory, text_format

from tests.servers.web import JsonServer


class Registry(JsonServer):
    def __init__(self, certificates=None):
        super().__init__(certificates)
        self.schemas = []  # the first has id 1
        self.requests = 0
        self.status = None  # if set, the answer to everything
        self.authorization = None  # if set, the header that it demands
        self.compiles_protobuf = True
        self._subjects = {}

    def require_password(self, username, password):
        self.authorization = "Basic " + b64encode(f"{username}:{password}".encode()).decode()

    def answer(self, method, path, headers, body):
        self.requests += 1
        if self.status:
            return self.status, "something else"
        if self.authorization not in (None, headers["authorization"]):
            return 401, {"error_code": 401}
        url = urlsplit(path)
        serialized = self.compiles_protobuf and parse_qs(url.query).get("format") == ["serialized"]
        match method, list(map(unquote, url.path.strip("/").split("/"))):
            case "POST", ["subjects", subject, *_]:
                return 200, self._register(subject, json.loads(body))
            case "GET", ["schemas", "ids", number] if 0 < int(number) <= len(self.schemas):
                schema = self.schemas[int(number) - 1]
            case "GET", ["subjects", subject, "versions", version] if subject in self._subjects:
                schema = self._subjects[subject][int(version) - 1]
            case _:
                return 404, {"error_code": 40403, "message": "not found"}
        as_text = schema.get("schemaType") == "PROTOBUF" and not serialized
        return 200, schema | ({"schema": 'syntax = "proto3";'} if as_text else {})

    def _register(self, subject, schema):
        versions = self._subjects.setdefault(subject, [])
        for known in versions:
            if known["schema"] == schema["schema"]:
                return known
        if schema.get("schemaType") == "AVRO":
            del schema["schemaType"]  # as the real one leaves it out
        versions.append(schema | {"subject": subject, "version": len(versions) + 1, "id": len(self.schemas) + 1})
        self.schemas.append(versions[-1])
        return versions[-1]

    def avro(self, schema, refers_to=()):
        """A function that writes a record. Each schema in `refers_to` may refer to those before it."""
        client, references = self._client(), []
        for other in refers_to:
            name = f"{other['namespace']}.{other['name']}"
            client.register_schema(name, Schema(json.dumps(other), "AVRO", list(references)))
            references.append(SchemaReference(name, name, 1))
        return _writer(AvroSerializer(client, Schema(json.dumps(schema), "AVRO", references)))

    def json(self):
        return _writer(JSONSerializer(json.dumps({"title": "Ad", "type": "object"}), self._client()))

    def protobuf(self, name, *files):
        """`files` are descriptors in text format, or compiled modules, each after those that it imports."""
        pool = descriptor_pool.DescriptorPool()
        for file in files:
            if isinstance(file, str):
                pool.Add(text_format.Parse(file, descriptor_pb2.FileDescriptorProto()))
            else:
                pool.AddSerializedFile(file.DESCRIPTOR.serialized_pb)
        kind = message_factory.GetMessageClass(pool.FindMessageTypeByName(name))
        write = _writer(ProtobufSerializer(kind, self._client()))
        return lambda record: write(json_format.ParseDict(record, kind()))

    def _client(self):
        return SchemaRegistryClient({"url": self.url})


def record_type(name, /, **fields):
    """An Avro record. A field is its type, or a dict with "type" and "aliases"."""
    fields = [
        {"name": key} | (kind if isinstance(kind, dict) and "aliases" in kind else {"type": kind})
        for key, kind in fields.items()
    ]
    return {"type": "record", "namespace": "ads", "name": name, "fields": fields}


def _writer(serializer):
    return lambda record: serializer(record, SerializationContext("ads", MessageField.VALUE))
