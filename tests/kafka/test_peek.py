import json
import shlex
from uuid import UUID

import pytest

from tests.support import json_lines, run_argand, without_origin


def peek(pipeline, *arguments):
    return run_argand("peek", "--brokers", pipeline.address, "--topic", pipeline.input, *arguments)


def test_the_suggested_command_serves_the_topic(pipeline):
    pipeline.create(partitions=2)
    producer = pipeline.producer()
    for n in range(60):
        line = f"pump,unit\\ no=p{n % 2} vib={n * 7 % 11}.5,rpm={1480 - n}i {1772438400 + n}000000000"
        producer.produce(pipeline.input, line, partition=n % 2)
    producer.produce(pipeline.input, "oops", partition=0)
    assert producer.flush(60) == 0
    groups = {group.group_id for group in pipeline.admin.list_consumer_groups().result().valid}

    output = peek(pipeline, "--count", 20, "--key", "unit no").stdout
    assert "the newest 20 records, from 2 partition(s)" in output
    assert "Influx line protocol, so they were read with --format influx" in output
    assert "Keys (2): 'p1' (10), 'p0' (9)." in output
    assert "1421 to 1439" in output
    assert "partition 0, offset 30: " in output
    assert {group.group_id for group in pipeline.admin.list_consumer_groups().result().valid} <= groups

    program, command, *arguments = shlex.split(output.splitlines()[-1])
    assert (program, command) == ("argand", "serve")
    pipeline.serve(*arguments)
    assert {result["key"] for result in pipeline.wait_results(60)} == {"p0", "p1"}


@pytest.mark.parametrize(("fields", "key"), [({"asset": "p7"}, "p7"), ({}, None)])
def test_a_kafka_key_that_differs_on_every_record_is_no_machine(pipeline, fields, key):
    pipeline.create()
    producer = pipeline.producer()
    for n in range(40):
        producer.produce(pipeline.input, json.dumps(fields | {"vib": n * 7 % 11, "rpm": n % 5}), str(UUID(int=n)))
    assert producer.flush(60) == 0
    output = peek(pipeline).stdout
    assert ("no two records have the same Kafka key" in output) == (key is None)
    pipeline.serve(*shlex.split(output.splitlines()[-1])[2:])
    assert {result["key"] for result in pipeline.wait_results(40)} == {key}


def test_a_missing_topic_is_not_created_and_avro_is_recognised(pipeline):
    assert "there is no topic" in peek(pipeline).stderr
    assert not pipeline.partitions(pipeline.input)
    pipeline.create()
    pipeline.produce([b"\0\0\0\0\x01\x02"])
    assert "--format avro --schema-registry URL" in peek(pipeline).stderr


def test_feeding_a_long_table_gives_what_mapping_it_gives(pipeline, tmp_path):
    rows = [f"p{n % 2},{tag},{n * len(tag) % 11},{1772438400 + n}" for n in range(40) for tag in ("vib", "temp")]
    (path := tmp_path / "long.csv").write_text("\n".join(["unit,point,pv,ts", *rows]))
    options = ["--key", "unit", "--sensor", "point", "--value", "pv"]
    mapped = json_lines(run_argand("map", path, *options).stdout)
    assert len(mapped) == 40
    run_argand("feed", path, *options, "--brokers", pipeline.address, "--topic", pipeline.input, check=True)
    pipeline.serve()
    assert without_origin(pipeline.wait_results(40)) == without_origin(mapped)


def test_a_file_that_is_grouped_by_machine_is_fed_in_time_order(pipeline, tmp_path):
    rows = [f"p{key},{n * 7 % 11},{n % 5},{1772438400 + 2 * n + key}" for key in range(2) for n in range(20)]
    (path := tmp_path / "grouped.csv").write_text("\n".join(["key,vib,temp,ts", *rows]))
    mapped = sorted(json_lines(run_argand("map", path).stdout), key=lambda result: result["ts"])
    run_argand("feed", path, "--brokers", pipeline.address, "--topic", pipeline.input, check=True)
    pipeline.serve()
    assert without_origin(pipeline.wait_results(40)) == without_origin(mapped)
