"""Alerts written by hand, `argand notify`, and receivers for it."""

import json
import os
import re
import subprocess
import threading
import urllib.request
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from tests.kafka.broker import HOST, free_port, require
from tests.kafka.harness import PATIENCE_S, wait_for
from tests.support import ARGAND

SECRET = "t0p_s3cret"
ALERTMANAGER_CONFIG = Path(__file__).parents[2] / "deploy/alertmanager/alertmanager.yml"


def alert(event, incident, key="pump-7", **fields):
    return {
        "event": event,
        "incident": incident,
        "kind": "unusual",
        "key": key,
        "ts": 1_772_438_400_000,
        "since": 1_772_437_800_000,
        "map": "3f9c1a07b2de",
        "novelty": 2.4,
        "summary": "vibration 7.1, usually 2.3",
        "reasons": [{"sensor": "vibration", "value": 7.1, "usual": 2.3, "peak": 7.4}],
        "resolution": "recovered" if event == "closed" else None,
        "source": {"partition": 0, "offset": 1234},
    } | fields


def publish(pipeline, *values, topic=None, partition=0, is_aborted=False):
    """In one transaction. A value that is not a dict is sent as it is."""
    topic = topic or f"{pipeline.output}.alerts"
    if not pipeline.partitions(topic):
        pipeline.create(topic)
    producer = pipeline.producer(**{"transactional.id": pipeline.group, "retry.backoff.ms": 10})
    producer.list_topics(topic, PATIENCE_S)
    producer.init_transactions(PATIENCE_S)
    producer.begin_transaction()
    for value in values:
        producer.produce(topic, json.dumps(value) if isinstance(value, dict) else value, partition=partition)
    producer.flush(PATIENCE_S)
    (producer.abort_transaction if is_aborted else producer.commit_transaction)(PATIENCE_S)


class Notifier:
    def __init__(self, pipeline, url, *arguments):
        self.log = pipeline.folder / f"notify-{len(pipeline.replicas)}.log"
        command = [*ARGAND, "notify", f"--brokers={pipeline.address}", f"--output-topic={pipeline.output}", *arguments]
        env = os.environ | {"ARGAND_URL": url, "ARGAND_LOG_LEVEL": "debug"}
        with self.log.open("wb") as output:
            self.process = subprocess.Popen(command, stdout=output, stderr=output, env=env)
        pipeline.replicas.append(self)

    def wait_log(self, text, count=1):
        wait_for(lambda: self.log.read_text().count(text) >= count or self.process.poll() is not None, repr(text))
        assert self.log.read_text().count(text) >= count
        return self

    def get(self, path):
        address = re.search(r"/healthz at (\S+)", self.wait_log("/healthz at").log.read_text())[1]
        with urllib.request.urlopen(address + path, timeout=PATIENCE_S) as reply:
            return reply.read().decode()

    def wait_metric(self, name, value):
        wait_for(lambda: f"\nargand_notify_{name} {value:.1f}\n" in self.get("/metrics"), f"{name} to be {value}")
        return self

    def stop(self):
        self.process.terminate()
        assert self.process.wait(PATIENCE_S) == 0
        assert SECRET not in self.log.read_text()
        assert "Traceback" not in self.log.read_text()

    def kill(self):
        self.process.kill()
        self.process.wait()


class Webhook:
    """It answers with `answer(body)`: a status, or None to hang up, and headers. Its error pages quote the path."""

    def __init__(self):
        self.answer, self.accepted, self.paths = lambda body: (200, {}), [], []
        webhook = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                status, headers = webhook.answer(body)
                webhook.paths.append(self.path)
                webhook.accepted += [body] * (status == 200)
                if status:
                    self.send_response(status)
                    for name, value in headers.items():
                        self.send_header(name, value)
                    with suppress(ConnectionError):  # The notifier may have stopped waiting.
                        self.end_headers()
                        self.wfile.write(b"ok" if status == 200 else self.path.encode())

            def log_message(self, *arguments):
                pass

        self._server = ThreadingHTTPServer((HOST, 0), Handler)
        self.url = f"http://{HOST}:{self._server.server_port}/hooks/{SECRET}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=[0.02], daemon=True).start()
        return self

    def __exit__(self, *exception):
        self._server.shutdown()
        self._server.server_close()

    def events_until(self, last):
        """Each accepted event as "INCIDENT EVENT", once `last` is among them."""

        def events():
            return [f"{body['incident']} {body['event']}" for body in self.accepted]

        wait_for(lambda: last in events(), last)
        return events()


class Alertmanager:
    def __init__(self, folder, config=ALERTMANAGER_CONFIG):
        require("prometheus-alertmanager")
        self._folder, self._config, self._address = folder, config, f"{HOST}:{free_port()}"
        self.url = f"http://{self._address}"

    def __enter__(self):
        command = ["prometheus-alertmanager", f"--config.file={self._config}", "--cluster.listen-address="]
        command += [f"--storage.path={self._folder}", f"--web.listen-address={self._address}"]
        self._process = subprocess.Popen(command)
        wait_for(lambda: self.firing() is not None, "Alertmanager")
        return self

    def __exit__(self, *exception):
        self._process.kill()
        self._process.wait()

    def firing(self):
        try:
            with urllib.request.urlopen(f"{self.url}/api/v2/alerts", timeout=PATIENCE_S) as reply:
                return sorted(json.load(reply), key=lambda each: each["labels"]["incident"])
        except OSError:
            return None

    def wait_firing(self, *incidents):
        wait_for(lambda: tuple(each["labels"]["incident"] for each in self.firing()) == incidents, incidents)
        return self.firing()
