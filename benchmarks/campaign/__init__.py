"""This package inflicts faults on `argand serve` and a real broker, and checks what was published. It needs Linux.

By default it starts three Kafka nodes, with replication 3, and three replicas. It feeds simulated readings of 4 sensors
and 61 machines to 6 partitions. Some messages are bad, some are tombstones, and a fifth ignore their key's partition.

Faults come in overlapping bursts. The seed fixes the data and the bursts, but not the timing. A fault that needs a
condition waits until it sees it, such as a refused send or a checkpoint that compaction has removed. Each replica
reaches Kafka through its own TCP proxy. That can delay a request, drop it, lose its reply, deliver it after its retry,
or cut the replica off from some nodes. Three more faults run alone: a long outage, and two that delete input.

The checker reads the topics with another client, confluent-kafka, and holds them to a ledger of what was sent:

- Each message has exactly the one result or rejection that it is owed. Aborted input and tombstones have none.
- Each key has one `map`.
- Each exported map has learned as many readings as it has results. Only the phases that delete input may leave it
  short, and then by exactly what the service reported.
- Each incident's events come once and in order, and the maps agree on how many opened and on which are open.
- Each stay in a mode begins where the last one ended, and together they hold every result that is not late.
- Each command has one reply from each shard.
"""
