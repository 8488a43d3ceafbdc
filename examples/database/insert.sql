-- `batch` holds Kafka records. They and their offsets are stored together or not at all.
BEGIN;

CREATE TEMP TABLE fresh AS
SELECT topic, suffix, partition, "offset", epoch_ms(timestamp) AS published, decode(value) AS message
FROM batch LEFT JOIN offsets USING (topic, partition)
WHERE "offset" >= coalesce(next_offset, 0);

INSERT INTO results BY NAME
SELECT * REPLACE (epoch_ms(ts) AS ts) FROM (
    SELECT published, unnest(from_json(message, '{
        "key": "TEXT", "ts": "BIGINT", "id": "TEXT", "map": "TEXT", "re": "DOUBLE", "im": "DOUBLE", "error": "DOUBLE",
        "cluster": "INT", "cluster_name": "TEXT", "mode": "INT", "novelty": "DOUBLE", "status": "TEXT",
        "values": "MAP(TEXT, DOUBLE)", "cluster_changes": [{"event": "TEXT", "cluster": "INT", "other": "INT"}],
        "source": {"partition": "INT", "offset": "BIGINT", "item": "INT"}, "late": "BOOLEAN"
    }')) FROM fresh WHERE suffix = ''
);

INSERT INTO modes BY NAME
SELECT * REPLACE (epoch_ms(ts) AS ts) FROM (
    SELECT published, unnest(from_json(message, '{
        "key": "TEXT", "ts": "BIGINT", "map": "TEXT", "left": "INT", "entered": "INT",
        "left_name": "TEXT", "entered_name": "TEXT", "lasted_ms": "BIGINT", "lasted_readings": "BIGINT",
        "source": {"partition": "INT", "offset": "BIGINT", "item": "INT"}
    }')) FROM fresh WHERE suffix = '.modes'
);

INSERT INTO alerts BY NAME
SELECT * REPLACE (epoch_ms(ts) AS ts, epoch_ms(since) AS since) FROM (
    SELECT published, unnest(from_json(message, '{
        "key": "TEXT", "ts": "BIGINT", "map": "TEXT", "incident": "TEXT", "event": "TEXT", "kind": "TEXT",
        "since": "BIGINT", "novelty": "DOUBLE", "summary": "TEXT", "resolution": "TEXT",
        "label": "TEXT", "seen_before": "INT",
        "reasons": [{"sensor": "TEXT", "value": "DOUBLE", "usual": "DOUBLE", "peak": "DOUBLE",
                     "expected": "DOUBLE", "symptom": "TEXT"}],
        "source": {"partition": "INT", "offset": "BIGINT", "item": "INT"}
    }')) FROM fresh WHERE suffix = '.alerts'
);

INSERT OR REPLACE INTO offsets SELECT topic, partition, max("offset") + 1 FROM fresh GROUP BY ALL;

COMMIT;
