"""Holds what a subscriber received against what happened.

Every change must arrive once and in order. The one exception is a gateway's relist after the API server's
restart, where the net difference may stand for the changes: its events carry the place before it, and the last
one the place after.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from bench.faults.subscriber import Record, Refused, Relisted, Seen, Started
from bench.faults.truth import Change, Mirror, Truth
from bench.faults.views import View


@dataclass(frozen=True)
class Outage:
    """A restart of the API server, at some revision between `first` and `last`."""

    first: int
    last: int
    began_at: float


@dataclass
class Findings:
    """Summed over subscribers."""

    events: int = 0
    resumes: int = 0
    net_differences: int = 0
    # By the error's text, and whether the API server had restarted since the revision.
    too_old: Counter[tuple[str, bool]] = field(default_factory=Counter)
    wrong_mirrors: int = 0
    wrong_lists: int = 0
    lost: int = 0
    repeated: int = 0
    out_of_order: int = 0
    forbidden: int = 0

    @property
    def errors(self) -> dict[str, int]:
        return {
            "Wrong mirrors at the end": self.wrong_mirrors,
            "Lists that differ from their revision": self.wrong_lists,
            "Events lost": self.lost,
            "Events repeated": self.repeated,
            "Events out of order": self.out_of_order,
            "Objects shown without the right": self.forbidden,
        }


class Audit:
    def __init__(self, view: View, truth: Truth, outages: Sequence[Outage], findings: Findings) -> None:
        self._view = view
        self._truth = truth
        self._outages = outages
        self._findings = findings
        self._place = 0
        # The revisions of changes that were passed over, in case they come late.
        self._missed: set[int] = set()
        # Events that have not moved the place, and so must turn out to be part of a net difference.
        self._pending: list[Seen] = []

    def run(self, journal: Sequence[Record], mirror: Mirror, end: int) -> None:
        findings = self._findings
        for record in journal:
            match record:
                case Seen():
                    self._event(record)
                case Started(resumed):
                    findings.resumes += resumed
                    self._cut_short()
                case Relisted(revision, listed, ids):
                    findings.wrong_lists += listed != self._truth.state(revision)
                    findings.forbidden += sum(not self._view.allows(id) for id in ids)
                    self._cut_short()
                    self._place = revision
                case Refused(message, revision, at):
                    restarted = any(revision <= each.last and each.began_at < at for each in self._outages)
                    findings.too_old[message, restarted] += 1
        self._event(Seen(max(end, self._place)))
        self._cut_short()
        findings.lost += len(self._missed)
        findings.wrong_mirrors += mirror != self._truth.state(end)

    def _event(self, seen: Seen) -> None:
        findings = self._findings
        if seen.id:
            findings.events += 1
            if not self._view.allows(seen.id):
                findings.forbidden += 1
                return
            if seen.revision in self._missed:
                self._missed.remove(seen.revision)
                findings.out_of_order += 1
                return
            self._pending.append(seen)
        if due := self._truth.between(self._place, seen.revision):
            self._settle(due, seen)
        self._place = max(self._place, seen.revision)

    def _settle(self, due: list[Change], seen: Seen) -> None:
        pending, self._pending = self._pending, []
        arrived = seen.revision == due[-1].revision and (seen.id, seen.version) == _outcome(due[-1])
        if arrived and len(due) == len(pending) == 1:
            return
        if any(self._place <= each.last and each.first <= seen.revision for each in self._outages):
            self._findings.net_differences += 1
            told, net = {(each.id, each.version) for each in pending}, _net(due)
            self._missed.update(change.revision for change in net if _outcome(change) not in told)
            touched = {change.id for change in due}
            self._findings.repeated += sum(each.id not in touched for each in pending)
        else:
            self._missed.update(change.revision for change in due[: len(due) - arrived])
            self._findings.repeated += len(pending) - arrived

    def _cut_short(self) -> None:
        """A net difference that broke off comes again. Only events that told nothing new are repeats."""
        stale = [each for each in self._pending if each.version and each.version <= self._place]
        self._findings.repeated += len(stale)
        self._pending = []


def _outcome(change: Change) -> tuple[str, int | None]:
    return change.id, change.revision if change.shown else None


def _net(changes: list[Change]) -> list[Change]:
    """The last change of each object, unless it was shown neither before nor after."""
    was_shown = {change.id: change.was_shown for change in reversed(changes)}
    last = {change.id: change for change in changes}
    return [change for change in last.values() if change.shown or was_shown[change.id]]
