"""A small Schema Registry on loopback, and Avro bytes from confluent-kafka's own serializer."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit
from uuid import UUID

from confluent_kafka.schema_registry import Schema, SchemaRegistryClient, header_schema_id_serializer
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.serialization import MessageField, SerializationContext

HANG_UP = "hang up"  # a failure in which the connection is closed with no answer


def record_of(name="Pump", **types):
    return {"type": "record", "name": name, "fields": [{"name": field, "type": kind} for field, kind in types.items()]}


def serialize(url, schema, values, references=(), topic="pumps"):
    serializer = AvroSerializer(
        SchemaRegistryClient({"url": url}), Schema(json.dumps(schema), "AVRO", list(references))
    )
    return [serializer(value, SerializationContext(topic, MessageField.VALUE)) for value in values]


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        schema = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if "/associations" in self.path:
            return self.answer(404, {"error_code": 404, "message": "HTTP 404 Not Found"})
        number = self.server.add(schema, unquote(self.path.split("/")[2]))
        return self.answer(200, schema | {"id": number, "guid": str(UUID(int=number)), "version": 1})

    def do_GET(self):
        registry = self.server
        registry.requests.append((self.path, self.headers["Authorization"]))
        registry.awake.wait()
        if failure := registry.failure or registry.failure_for(self.path):
            return None if failure == HANG_UP else self.answer(*failure)
        url = urlsplit(self.path)
        (subject,) = parse_qs(url.query).get("subject", [None])
        match url.path.split("/")[1:]:
            case ["schemas", "ids", number] if (subject, int(number)) in registry.in_contexts:
                return self.answer(200, registry.in_contexts[subject, int(number)])
            case ["schemas", "guids", guid] if UUID(guid).int in registry.schemas:
                return self.answer(200, registry.schemas[UUID(guid).int])
            case ["schemas", "ids", number] if int(number) in registry.schemas:
                return self.answer(200, registry.schemas[int(number)])
            case ["schemas", "ids" | "guids", _]:
                return self.answer(404, {"error_code": 40403, "message": "Schema not found"})
            case ["subjects", subject, "versions", _] if number := registry.subjects.get(unquote(subject)):
                return self.answer(200, registry.schemas[number] | {"id": number, "subject": subject, "version": 1})
        return self.answer(404, {"error_code": 404, "message": "HTTP 404 Not Found"})

    def answer(self, status, content):
        body = content if isinstance(content, bytes) else json.dumps(content).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        """Quiet."""


class MockRegistry(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.schemas, self.subjects, self.requests = {}, {}, []
        self.in_contexts = {}  # by subject and id: what only the subject can find
        self.failure = None  # a status and a body for every question
        self.failure_for = lambda path: None  # the same for some questions
        self.awake = threading.Event()
        self.awake.set()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.awake.set()
        self.shutdown()
        self.server_close()

    def add(self, registered, subject="other"):
        number = self.subjects[subject] = len(self.schemas) + 1
        self.schemas[number] = registered
        return number

    def fail_for(self, number, failure):
        self.failure_for = lambda path: urlsplit(path).path.endswith(f"/ids/{number}") and failure

    def serialize(self, schema, values, references=()):
        messages = serialize(self.url, schema, values, references)
        self.requests.clear()
        return messages

    def serialize_with_header(self, schema, value, field=MessageField.VALUE):
        """The bytes, and the headers that have their schema's GUID."""
        client, context = SchemaRegistryClient({"url": self.url}), SerializationContext("pumps", field, [])
        options = {"schema.id.serializer": header_schema_id_serializer}
        return AvroSerializer(client, json.dumps(schema), conf=options)(value, context), context.headers
