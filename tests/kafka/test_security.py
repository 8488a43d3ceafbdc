import logging
import os

import pytest

from argand.kafka.client.cluster import KafkaCluster
from argand.kafka.ports import Partition, Refused
from argand.kafka.settings import ClusterSettings
from tests.kafka.broker import HOST, free_port
from tests.kafka.harness import PATIENCE_S, Pipeline, as_messages
from tests.kafka.paging import Notifier, Webhook, alert, publish
from tests.kafka.secured import PASSWORD, ROOT, SERVICE, SecuredKafka
from tests.support import blobs, json_lines, run_argand, write_csv

CODECS = {"none": 0, "gzip": 1, "snappy": 2, "lz4": 3, "zstd": 4}  # as numbered in a batch's attributes
TRUST = {"tls_ca_file": "ca.crt"}
WITH_PASSWORD = os.environ | {"ARGAND_SASL_PASSWORD": PASSWORD}


@pytest.fixture(scope="module")
def broker(tmp_path_factory):
    with SecuredKafka(tmp_path_factory.mktemp("secured")) as broker:
        broker.add_scram_passwords()
        yield broker


def login(mechanism, password=PASSWORD, user=ROOT):
    return {"sasl_mechanism": mechanism, "sasl_username": user, "sasl_password": password}


def identity(name):
    return TRUST | {"tls_cert_file": f"{name}.crt", "tls_key_file": f"{name}.key"}


def cluster_at(broker, listener, **settings):
    files = {name: broker.data / file for name, file in settings.items() if name.endswith("_file")}
    return KafkaCluster(ClusterSettings(brokers=broker.listeners[listener], **settings | files))


def as_service(broker):
    connection = [f"--brokers={broker.listeners['LOGIN']}", f"--tls-ca-file={broker.data / 'ca.crt'}"]
    return [*connection, "--sasl-mechanism=PLAIN", f"--sasl-username={SERVICE}"]


def allow(kind, name, pattern, *operations):
    return [(kind, name, pattern, operation, "ALLOW") for operation in operations]


def documented_rights(pipeline: Pipeline):
    """The table for `argand serve` in docs/security.md."""
    return [
        *allow("TOPIC", pipeline.input, "LITERAL", "READ"),
        *allow("TOPIC", pipeline.output, "LITERAL", "CREATE", "WRITE"),
        *allow("TOPIC", f"{pipeline.output}.", "PREFIXED", "CREATE", "READ", "WRITE", "DESCRIBE_CONFIGS"),
        *allow("GROUP", pipeline.group, "LITERAL", "READ"),
        *allow("TRANSACTIONAL_ID", f"{pipeline.output}.{pipeline.group}.", "PREFIXED", "WRITE"),
        *allow("BROKER", "kafka-cluster", "LITERAL", "DESCRIBE_CONFIGS"),
    ]


async def round_trip(cluster, topic):
    partition, value = Partition(topic, 0), b"reading " * 100
    async with cluster.admin() as admin:
        await admin.ensure(topic, 1, {})
    async with cluster.writer(None) as writer:
        await writer.send(partition, [(None, value)])
    async with cluster.reader({partition: 0}) as reader:
        assert [record.value for record in (await reader.poll(PATIENCE_S))[partition]] == [value]


@pytest.mark.parametrize(
    ("listener", "settings"),
    [
        ("TLS", TRUST),
        ("MUTUAL", identity(ROOT)),
        ("LOGIN", TRUST | login("PLAIN")),
        ("LOGIN", TRUST | login("SCRAM-SHA-256")),
        ("LOGIN", TRUST | login("SCRAM-SHA-512")),
        ("BARE", login("SCRAM-SHA-256")),
    ],
)
async def test_each_way_in_works_and_logs_no_password(broker, pipeline, caplog, listener, settings):
    caplog.set_level(logging.DEBUG, "aiokafka")
    await round_trip(cluster_at(broker, listener, **settings), pipeline.input)
    assert caplog.text
    assert PASSWORD not in caplog.text


@pytest.mark.parametrize(
    ("listener", "settings", "cause"),
    [
        ("LOGIN", TRUST | login("PLAIN", "wrong"), "PLAIN login of root: wrong user name or password"),
        ("LOGIN", TRUST | login("SCRAM-SHA-512", "wrong"), "SCRAM-SHA-512 login of root: wrong user name or password"),
        ("LOGIN", TRUST, "needs a login: give --sasl-mechanism PLAIN or SCRAM-SHA-256 or SCRAM-SHA-512"),
        ("BARE", login("SCRAM-SHA-512"), "does not offer the SASL mechanism SCRAM-SHA-512"),
        ("TLS", TRUST | login("PLAIN"), "does not use SASL"),
        ("TLS", {"tls": True}, "certificate that is not trusted"),
        ("TLS", {"tls_ca_file": "other-ca.crt"}, "certificate that is not trusted"),
        ("MISNAMED", TRUST, "not trusted: Hostname mismatch"),
        ("MUTUAL", TRUST, "needs a client certificate"),
        ("MUTUAL", identity("stranger"), "needs a client certificate"),
        ("TLS", {}, "uses TLS on that port"),
        ("PLAINTEXT", TRUST, "does not use TLS"),
    ],
)
async def test_a_refused_connection_names_its_cause(broker, listener, settings, cause):
    with pytest.raises(Refused, match=f"^the broker at .*{cause}"):
        async with cluster_at(broker, listener, **settings).admin():
            pass


async def test_a_broker_that_is_away_is_no_refusal():
    settings = ClusterSettings(brokers=f"{HOST}:{free_port()}", tls=True, **login("PLAIN"))
    with pytest.raises(ConnectionError, match="no broker answers"):
        async with KafkaCluster(settings).admin():
            pass


@pytest.mark.parametrize("codec", CODECS)
async def test_each_codec_is_written_and_read(broker, pipeline, codec):
    cluster = cluster_at(broker, "PLAINTEXT", compression=codec)
    await round_trip(cluster, pipeline.input)
    (segment,) = (broker.data / "log" / f"{pipeline.input}-0").glob("*.log")
    assert segment.read_bytes()[22] & 0b111 == CODECS[codec]

    theirs, partition = b"from another client " * 100, Partition(pipeline.input, 0)
    pipeline.produce([theirs], **{"compression.type": codec})
    async with cluster.reader({partition: 1}) as reader:
        assert [record.value for record in (await reader.poll(PATIENCE_S))[partition]] == [theirs]
    assert len(list(pipeline.records(pipeline.input))) == 2


def test_the_documented_rights_are_enough_to_serve_and_restore(broker, pipeline):
    broker.set_rights(documented_rights(pipeline))
    pipeline.create(partitions=2)
    options = [*as_service(broker), "--map-per=key", "--compression=zstd", "--log-level=debug"]
    for total in (200, 400):
        # Keys in the values leave records on any partition, so some must go through the inbox.
        pipeline.produce([message | {"key": f"pump-{n % 4}"} for n, message in enumerate(as_messages(blobs(200)))])
        pipeline.produce([b"not JSON"])
        replica = pipeline.serve(*options, env=WITH_PASSWORD).wait_ready()
        pipeline.wait_results(total)
        pipeline.wait_results(total // 200, pipeline.rejected)
        assert PASSWORD not in replica.get("/metrics")
        assert replica.stop() == 0
        assert "Authenticated as service" in replica.log.read_text()
        assert PASSWORD not in replica.log.read_text()
    assert len(pipeline.results()) == 400
    assert list(pipeline.records(f"{pipeline.output}.{pipeline.group}.inbox"))


def test_feed_and_tail_need_only_their_topic(broker, pipeline, tmp_path):
    pipeline.create()
    (tmp_path / "password").write_text(f"{PASSWORD}\n")
    options = [*as_service(broker), f"--sasl-password-file={tmp_path / 'password'}", f"--topic={pipeline.input}"]
    feed = ["feed", write_csv(tmp_path / "rows.csv", blobs(5)), *options]

    broker.set_rights(allow("TOPIC", pipeline.input, "LITERAL", "WRITE"))
    assert run_argand(*feed).returncode == 0
    broker.set_rights(allow("TOPIC", pipeline.input, "LITERAL", "READ"))
    assert len(json_lines(run_argand("tail", "--no-follow", *options).stdout)) == 5
    assert run_argand(*feed).stderr.splitlines() == [
        f"Sent 0 readings to {pipeline.input}.",
        f"Error: not authorized: this needs Write on the topic {pipeline.input}",
    ]


def test_notify_needs_only_the_documented_rights(broker, pipeline, monkeypatch):
    monkeypatch.setenv("ARGAND_SASL_PASSWORD", PASSWORD)
    publish(pipeline, alert("opened", "a"))
    broker.set_rights(rights := allow("TOPIC", f"{pipeline.output}.alerts", "LITERAL", "READ"))
    with Webhook() as webhook:
        refused = Notifier(pipeline, webhook.url, *as_service(broker))
        assert refused.process.wait(PATIENCE_S) == 1
        assert f"not authorized: this needs Read on the group {pipeline.output}.notify." in refused.log.read_text()

        broker.set_rights(rights + allow("GROUP", f"{pipeline.output}.notify.", "PREFIXED", "READ"))
        statuses = iter([503])  # so that it writes to the handover group too
        webhook.answer = lambda body: (next(statuses, 200), {})
        Notifier(pipeline, webhook.url, *as_service(broker)).wait_log("delivered").stop()
        assert webhook.events_until("a opened") == ["a opened"]


def deny(broker, pipeline, kind, name, operation):
    rule = (kind, name.format(**vars(pipeline)), "LITERAL", operation, "DENY")
    broker.set_rights([*documented_rights(pipeline), rule])


@pytest.mark.parametrize(
    ("kind", "name", "operation", "needs"),
    [
        ("TOPIC", "{state}", "ALL", "Describe on the topic {state}"),
        ("TOPIC", "{state}", "CREATE", "Create on the topic {state}"),
        ("TOPIC", "{state}", "DESCRIBE_CONFIGS", "DescribeConfigs on the topic {state}"),
        ("BROKER", "kafka-cluster", "DESCRIBE_CONFIGS", "DescribeConfigs on the cluster"),
    ],
)
async def test_a_missing_right_to_prepare_a_topic_is_named(broker, pipeline, kind, name, operation, needs):
    deny(broker, pipeline, kind, name, operation)
    async with cluster_at(broker, "LOGIN", **TRUST, **login("PLAIN", user=SERVICE)).admin() as admin:
        with pytest.raises(Refused, match=needs.format(**vars(pipeline))):
            await admin.config((await admin.ensure(pipeline.state, 1, {})).name, "cleanup.policy")


@pytest.mark.parametrize(
    ("kind", "name", "operation", "needs"),
    [
        ("TOPIC", "{input}", "READ", "Read on the topic {input}"),
        ("TOPIC", "{output}", "WRITE", "Write on the topic {output}"),
        ("GROUP", "{group}", "READ", "Read on the group {group}"),
        ("TRANSACTIONAL_ID", "{state}-0", "WRITE", "Write on the transactional id {state}-0"),
    ],
)
def test_a_missing_right_ends_the_service_with_one_line(broker, pipeline, kind, name, operation, needs):
    deny(broker, pipeline, kind, name, operation)
    pipeline.create()
    pipeline.produce(as_messages(blobs(200)))
    replica = pipeline.serve(*as_service(broker), "--log-level=warning", env=WITH_PASSWORD)

    assert replica.process.wait(PATIENCE_S) == 1
    *retries, last = replica.log.read_text().splitlines()
    assert last == f"Error: not authorized: this needs {needs.format(**vars(pipeline))}"
    assert all("trying again" in line and "uthoriz" not in line for line in retries)
    assert not pipeline.results()
