"""A small Schema Registry on loopback, and Avro bytes from confluent-kafka's own serializer."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

from confluent_kafka.schema_registry import Schema, SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.serialization import MessageField, SerializationContext


def record_of(name="Pump", **types):
    return {"type": "record", "name": name, "fields": [{"name": field, "type": kind} for field, kind in types.items()]}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        schema = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if "/associations" in self.path:
            return self.answer(404, {"error_code": 404, "message": "HTTP 404 Not Found"})
        return self.answer(200, {"id": self.server.add(schema, unquote(self.path.split("/")[2]))})

    def do_GET(self):
        registry = self.server
        registry.requests.append((self.path, self.headers["Authorization"]))
        registry.awake.wait()
        if registry.failure:
            return self.answer(*registry.failure)
        match urlsplit(self.path).path.split("/")[1:]:
            case ["schemas", "ids", number] if int(number) in registry.schemas:
                return self.answer(200, registry.schemas[int(number)])
            case ["schemas", "ids", _]:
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
        self.failure = None  # a status and a body for every question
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

    def serialize(self, schema, values, references=()):
        client = SchemaRegistryClient({"url": self.url})
        serializer = AvroSerializer(client, Schema(json.dumps(schema), "AVRO", list(references)))
        messages = [serializer(value, SerializationContext("pumps", MessageField.VALUE)) for value in values]
        self.requests.clear()
        return messages
