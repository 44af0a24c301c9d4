"""A short fault run, and proof that its audit finds what it looks for."""

import pytest

from bench.faults.audit import Audit, Findings, Outage
from bench.faults.run import FAULTS, fault_run
from bench.faults.subscriber import Relisted, Seen
from bench.faults.truth import Event, History, Item, Listed, Metadata, Truth
from bench.faults.views import View


@pytest.mark.timeout(600)
def test_every_mirror_stays_exact_through_each_kind_of_fault(tmp_path):
    result = fault_run(tmp_path, changes=1500, faults=len(FAULTS), seed=1)
    findings = result.findings
    assert not any(findings.errors.values()), findings
    assert all("no longer has the changes" in message for message, _ in findings.too_old)
    assert result.changes >= 1500
    assert findings.events > 10 * result.changes
    assert findings.resumes > 30
    assert "Traceback" not in result.logs, result.logs


A1, A2, B3, A_GONE = Seen(11, "n/a", 11), Seen(12, "n/a", 12), Seen(13, "n/b", 13), Seen(14, "n/a")
RESTART = [Outage(11, 12, 0)]


@pytest.mark.parametrize(
    ("events", "outages", "found"),
    [
        ([A1, A2, B3, A_GONE], [], {}),
        ([A1, B3, A_GONE], [], {"lost": 1}),
        ([A1, A2, B3], [], {"lost": 1}),
        ([A1, A2, A2, B3, A_GONE], [], {"repeated": 1}),
        ([A1, A2, B3, A_GONE, A1], [], {"repeated": 1}),
        ([A1, B3, A2, A_GONE], [], {"out_of_order": 1}),
        ([A1, A2, B3, A_GONE, Seen(15, "other/c", 15)], [], {"forbidden": 1}),
        ([A1, Seen(11, "n/b", 13), A_GONE], RESTART, {}),
        ([A1, A_GONE], RESTART, {"lost": 1}),
        ([A1, Seen(11, "n/b", 13), A_GONE], [], {"lost": 2, "repeated": 1}),
    ],
)
def test_the_audit_excuses_nothing_but_a_net_difference_across_a_restart(events, outages, found):
    happened = [("ADDED", "n", "a"), ("MODIFIED", "n", "a"), ("ADDED", "n", "b"), ("DELETED", "n", "a")]
    history = History(
        Listed(),
        [Event(kind, Item(Metadata(*id, str(at)))) for at, (kind, *id) in enumerate(happened, 11)],
    )
    view, findings = View("reader", frozenset({"n"})), Findings()
    Audit(view, Truth(history, view), outages, findings).run([Relisted(10, {}, []), *events], {"n/b": 13}, 15)
    counts = {name: getattr(findings, name) for name in ("lost", "repeated", "out_of_order", "forbidden")}
    assert {name: count for name, count in counts.items() if count} == found
