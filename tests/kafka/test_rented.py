"""Clusters that keep settings to themselves, take only tokens, or are old."""

import base64
import json
import os
import subprocess
import sys
import time

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from argand.kafka.client.cluster import KafkaCluster
from argand.kafka.ports import Refused
from argand.kafka.settings import ClusterSettings
from tests.kafka import harness
from tests.kafka.broker import HOST, LOCAL_KAFKA, LocalKafka, free_port, require
from tests.kafka.harness import as_messages
from tests.kafka.test_ctl import ctl
from tests.kafka.test_security import round_trip
from tests.support import blobs

POLICY = """
import java.util.*;
import org.apache.kafka.common.errors.PolicyViolationException;

public class Rented implements org.apache.kafka.server.policy.CreateTopicPolicy {
    public void validate(RequestMetadata request) {
        Set<String> allowed = Set.of("cleanup.policy", "retention.ms");
        if (!request.topic().startsWith("__") && !allowed.containsAll(request.configs().keySet()))
            throw new PolicyViolationException("that setting is not yours to choose");
    }
    public void configure(Map<String, ?> configs) {}
    public void close() {}
}
"""
# The client is told of no Metadata above version 9, as by Kafka 2.7.
WITHOUT_TOPIC_IDS = """
from aiokafka.protocol.api import Request
prepare = Request.prepare
Request.prepare = lambda self, versions: prepare(self, versions | {3: (0, 9)})
import argand.__main__
"""
SECRET = "s3cret/with+signs"


@pytest.fixture(scope="module")
def broker(tmp_path_factory):
    require("java", "javac", "mvn")
    broker = LocalKafka(folder := tmp_path_factory.mktemp("rented"))
    jars = subprocess.check_output([sys.executable, LOCAL_KAFKA, "--fetch-only"], text=True).strip()
    (folder / "Rented.java").write_text(POLICY)
    subprocess.run(["javac", "-proc:none", "-cp", f"{jars}/*", "Rented.java"], cwd=folder, check=True)
    broker.env, broker.tokens_address = os.environ | {"CLASSPATH": str(folder)}, f"{HOST}:{free_port()}"
    module = "org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule"
    broker.properties = {
        "create.topic.policy.class.name": "Rented",
        "listeners": f"PLAINTEXT://{broker.address},TOKENS://{broker.tokens_address}",
        "listener.security.protocol.map": "PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,TOKENS:SASL_PLAINTEXT",
        "listener.name.tokens.sasl.enabled.mechanisms": "OAUTHBEARER",
        "listener.name.tokens.oauthbearer.sasl.jaas.config": f'{module} required unsecuredLoginStringClaim_sub="b";',
        "listener.name.tokens.oauthbearer.connections.max.reauth.ms": 4000,
    }
    with broker:
        yield broker


def token(life_s=600):
    """Unsigned, which Kafka's own validator accepts."""
    parts = {"alg": "none"}, {"sub": "argand", "iat": time.time() - 900, "exp": time.time() + life_s}
    return "".join(base64.urlsafe_b64encode(json.dumps(part).encode()).decode().rstrip("=") + "." for part in parts)


def with_tokens(broker, **settings):
    return KafkaCluster(ClusterSettings(brokers=broker.tokens_address, sasl_mechanism="OAUTHBEARER", **settings))


def test_topics_get_what_they_need_and_as_much_else_as_the_policy_allows(pipeline):
    pipeline.create(partitions=2)
    pipeline.produce(as_messages(blobs(100)), [f"p{n % 5}" for n in range(100)])
    replica = pipeline.serve("--map-per=key")
    replica.wait_mapped(100)
    assert pipeline.configs(pipeline.state)["cleanup.policy"] == "compact"
    assert pipeline.configs(pipeline.replies)["retention.ms"] == str(90 * 86_400_000)
    refused = "segment.bytes, segment.ms, min.cleanable.dirty.ratio, delete.retention.ms"
    assert f"{refused}, since ours were refused" in replica.log.read_text()


def test_a_service_goes_on_as_its_sessions_expire(broker, pipeline, tmp_path):
    (tmp_path / "token").write_text(secret := token())
    pipeline.create()
    login = [f"--brokers={broker.tokens_address}", "--sasl-mechanism=OAUTHBEARER", "--sasl-oauth-extension=pool=a"]
    replica = pipeline.serve(*login, f"--sasl-password-file={tmp_path / 'token'}", "--log-level=debug")
    for count in (100, 200):
        pipeline.produce(as_messages(blobs(100)))
        replica.wait_mapped(count)
        time.sleep(4.5)  # longer than the broker lets a session last
    pipeline.produce(as_messages(blobs(100)))
    assert len(pipeline.wait_results(300)) == 300
    assert secret not in replica.log.read_text() and "after a failure" not in replica.log.read_text()


async def test_tokens_are_bought_with_the_clients_secret(broker, pipeline):
    asked = []

    async def grant(request):
        asked.append(dict(await request.post()))
        is_known = request.headers["Authorization"] == "Basic " + base64.b64encode(b"id:s3cret%2Fwith%2Bsigns").decode()
        return web.json_response({"access_token": token(), "expires_in": 600}, status=200 if is_known else 401)

    app = web.Application()
    app.router.add_post("/token", grant)
    async with TestServer(app, host=HOST) as server:
        login = {"sasl_username": "id", "sasl_oauth_url": str(server.make_url("/token")), "sasl_oauth_scope": "kafka"}
        await round_trip(with_tokens(broker, sasl_password=SECRET, **login), pipeline.input)
        assert asked == [{"grant_type": "client_credentials", "scope": "kafka"}]
        with pytest.raises(Refused, match="answered 401 and gave id no token"):
            await round_trip(with_tokens(broker, sasl_password="wrong", **login), pipeline.input)


async def test_an_expired_token_is_a_refusal(broker, pipeline):
    with pytest.raises(Refused, match="refused the OAUTHBEARER token"):
        await round_trip(with_tokens(broker, sasl_password=token(-60)), pipeline.input)


@pytest.mark.slow
def test_a_broker_without_topic_ids_serves_and_its_upgrade_repeats_nothing(pipeline, monkeypatch):
    pipeline.create()
    for count, command in enumerate(([sys.executable, "-c", WITHOUT_TOPIC_IDS], harness.ARGAND) * 2, 1):
        monkeypatch.setattr(harness, "ARGAND", command)
        pipeline.produce(as_messages(blobs(100)))
        replica = pipeline.serve()
        replica.wait_mapped(100)
        assert f"{100 * count} readings learned" in ctl(pipeline, "status")
        replica.stop()
    assert len(pipeline.results()) == 400
