"""A short run of benchmarks/campaign, and proof that its checker can fail."""

import json

import pytest

from argand.engine.results import encode
from benchmarks.campaign import events
from benchmarks.campaign.checker import Checker
from benchmarks.campaign.ledger import KEYS, Owed, key_of
from benchmarks.campaign.run import Plan, run_campaign
from benchmarks.campaign.schedule import KINDS
from tests.unit.engine.plant import healthy, new_engine, sent


@pytest.mark.slow
def test_nothing_is_lost_or_repeated_through_each_kind_of_fault(tmp_path):
    """A plan always has each kind once."""
    plan = Plan(
        nodes=1,
        replicas=2,
        faults=0,
        network_faults=0,
        burst=len(KINDS),
        messages=60_000,
        rate=500,
        outage_seconds=0,
        checkpoint_seconds=1,
    )
    report = run_campaign(plan, tmp_path)
    assert report.violations == []
    assert set(report.faults) == {fault.__name__ for fault in KINDS} | {"outage", "expire_input", "recreate_input"}
    assert min(report.unlearned, report.alerts, report.mode_changes) > 0


REJECTED, ABORTED, FRAGILE, AGAIN = 0, 1, 2, 3 + len(KEYS)


class History:
    """A faultless one, for a test to spoil."""

    def __init__(self):
        self.ledger = bytes([Owed.REJECTION, Owed.NOTHING, Owed.FRAGILE_RESULT, *[Owed.RESULT] * (len(KEYS) + 1)])
        self.results = {n: {"id": n, "key": key_of(n), "map": f"of {key_of(n)}"} for n in range(2, len(self.ledger))}
        self.rejected, self.extra, self.reported = [REJECTED], [], 0
        self.learned = {key: sum(result["key"] == key for result in self.results.values()) for key in KEYS}

    def forget(self, number, reported):
        self.learned[key_of(number)] -= 1
        self.reported += reported

    def violations(self):
        checker = Checker(self.ledger, "key")
        results = [*self.results.values(), *self.extra]
        checker.read(map(json.dumps, results), [json.dumps({"reason": f"not 'bad-{n}'"}) for n in self.rejected])
        return "; ".join(checker.violations(self.learned, self.reported))


def test_the_checker_allows_only_the_loss_that_was_planned_and_reported():
    history = History()
    assert not history.violations()
    history.forget(FRAGILE, reported=1)
    assert not history.violations()


@pytest.mark.parametrize(
    ("spoil", "complaint"),
    [
        (lambda h: h.results.pop(5), "lack their result"),
        (lambda h: h.extra.append(h.results[5]), "extra result"),
        (lambda h: h.extra.append(h.results[ABORTED + len(KEYS)] | {"id": ABORTED}), "extra result"),
        (lambda h: h.rejected.clear(), "lack their rejection"),
        (lambda h: h.rejected.append(5), "extra rejection"),
        (lambda h: h.results[AGAIN].update(map="another"), "has 2 maps"),
        (lambda h: h.results[5].update(key="pump-6"), "another reading's key"),
        (lambda h: h.learned.update({"pump-5": 2}), "'pump-5' learned 2"),
        (lambda h: h.forget(5, reported=1), "'pump-5' learned 0"),
        (lambda h: h.forget(FRAGILE, reported=0), "the service reported 0"),
    ],
)
def test_the_checker_catches(spoil, complaint):
    spoil(history := History())
    assert complaint in history.violations()


@pytest.mark.parametrize("spoil", [lambda each: each[1:], lambda each: each[:-1], lambda each: each + each[-1:]])
def test_the_checker_catches_an_event_that_is_lost_or_repeated(spoil):
    columns, engine = healthy(1500), new_engine()
    columns["a"][900:1100] += 50
    output = engine.process(sent(columns))
    maps, (alerts, changes) = engine.snapshot().maps[""].maps, json.loads(encode([output.alerts, output.mode_changes]))
    for check, given, *others in (
        (events.alert_violations, alerts, maps),
        (events.mode_violations, changes, maps, {"m": 1500}),
        (lambda keys: events.reply_violations([{"id": "a"}], keys, 2), [b"a/0#0", b"a/1#0"]),
    ):
        assert not list(check(given, *others))
        assert list(check(spoil(given), *others))
