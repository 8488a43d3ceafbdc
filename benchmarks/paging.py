"""Time the last page when 2,000 simulated machines alarm together, through real Kafka to mock receivers.

python -m benchmarks.paging [STYLE ...]
"""

import json
import re
import sys
import tempfile
import threading
import time
from pathlib import Path

from tests.kafka.broker import LocalKafka
from tests.kafka.harness import Pipeline, wait_for
from tests.kafka.paging import Notifier, Webhook, alert, publish

MACHINES, BAD_EVENTS = 2000, 100
OK = (200, {})


def taking(seconds: float):
    return lambda body: time.sleep(seconds) or OK


def taking_turns(seconds: float):
    turn = threading.Lock()

    def answer(body):
        with turn:
            return taking(seconds)(body)

    return answer


def limited_to_one_in(seconds: float):
    """The limit has just been used up when the first post comes."""
    free_s = []

    def answer(body):
        free_s[:] = free_s or [time.monotonic() + seconds]
        if (wait_s := free_s[0] - time.monotonic()) > 0:
            return 429, {"Retry-After": str(int(wait_s) + 1)}
        free_s[0] = time.monotonic() + seconds
        return OK

    return answer


def failing_bad_events(after_s: float):
    return lambda body: (time.sleep(after_s) or (500, {})) if "bad-" in json.dumps(body) else OK


# Each case is a style, a description, the receiver's answer, and the number of bad events ahead of the storm.
CASES = [
    ("slack", "answers at once", taking(0), 0),
    ("slack", "takes 5 s", taking(5), 0),
    ("slack", "takes one post in 30 s", limited_to_one_in(30), 0),
    ("slack", "answers 500 to one more event", failing_bad_events(0), 1),
    ("slack", "answers 500 to 10 more events", failing_bad_events(0), 10),
    ("slack", "never answers one more event", failing_bad_events(20), 1),
    ("alertmanager", "takes 1 s", taking(1), 0),
    ("alertmanager", "answers 500 to 10 more events", failing_bad_events(0), 10),
    ("json", "answers at once", taking(0), 0),
    ("json", "takes 1 s", taking(1), 0),
    ("json", "takes 20 ms, one post at a time", taking_turns(0.02), 0),
    ("json", f"answers 500 to {BAD_EVENTS} more events", failing_bad_events(0), BAD_EVENTS),
    ("json", f"never answers {BAD_EVENTS} more events", failing_bad_events(20), BAD_EVENTS),
]


def events_in(body) -> int:
    if isinstance(body, list):
        return len(body)
    summary = re.match(r"([\d,]+) alerts from", body.get("text", ""))
    return int(summary[1].replace(",", "")) if summary else 1


def measure(pipeline: Pipeline, style: str, answer, bad_events: int) -> str:
    keys = [f"bad-{number}" for number in range(bad_events)] + [f"pump-{number}" for number in range(MACHINES)]
    if style == "alertmanager":  # Each bad event then spoils a different post.
        keys = [key for first in range(max(bad_events, 1)) for key in keys[first :: max(bad_events, 1)]]
    with Webhook() as webhook:
        webhook.answer = answer
        pipeline.create(f"{pipeline.output}.alerts")
        Notifier(pipeline, webhook.url, f"--style={style}").wait_log("delivering")
        start_s = time.monotonic()
        publish(pipeline, *(alert("opened", key, key) for key in keys))
        wait_for(lambda: sum(map(events_in, webhook.accepted)) >= MACHINES, "the last page")
        return f"{time.monotonic() - start_s:.1f} s | {len(webhook.accepted)}"


def main() -> None:
    print("| Style | The receiver | Last page after | Posts accepted |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder, LocalKafka(Path(folder, "kafka")) as broker:
        for style, description, answer, bad_events in CASES:
            if sys.argv[1:] and style not in sys.argv[1:]:
                continue
            with Pipeline(broker.address, Path(folder), prints_logs=False) as pipeline:
                print(f"| `{style}` | {description} | {measure(pipeline, style, answer, bad_events)} |", flush=True)


if __name__ == "__main__":
    main()
