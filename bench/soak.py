"""Whether memory levels off under endless variety: `python -m bench.soak --help`.

The amount of data stays the same, while names, labels, queries and users never repeat.
"""

import json
import signal
import tempfile
import time
from collections import deque
from contextlib import closing
from itertools import pairwise
from pathlib import Path
from random import Random
from statistics import median

import click

from bench import dashboard, wire
from bench.churn import Restarts
from bench.dashboard import Request
from bench.dataset import DATASETS, TENANTS, Dataset
from bench.report import figure, replace_section, table
from bench.rig import objects
from bench.rig.kube import Kube, rule
from bench.rig.servers import Drover
from bench.speed import PAGE, filled_plane, progress

ROUNDS_PER_SECOND = 10
# What the last quarter of a run may add to the third.
LEVEL = 0.02
_SHORT_LIVED = 20
_FIELDS = (*dashboard.SEARCHED, "metadata.uid", "metadata.resourceVersion", "status.podIP", "status.phase")
_USUAL = (dashboard.any_page, dashboard.search_page, dashboard.restricted_page, dashboard.state_summary)


class Variety:
    """Each round changes a few objects, and asks and abandons a few requests."""

    def __init__(self, drover: Drover, kube: Kube, data: Dataset) -> None:
        self._drover = drover
        self._kube = kube
        self._data = data
        self._restarts = Restarts(kube, data)
        self._rng = Random()
        self._made: deque[objects.Object] = deque()

    def round(self) -> None:
        self._change()
        rng, data = self._rng, self._data
        with closing(wire.Connection(self._drover)) as connection:
            for request in self._novel(), dashboard.one_pod(rng, data), rng.choice(_USUAL)(rng, data):
                wire.exchange([connection], [wire.encode(request, self._drover)])
            connection.send(wire.encode(rng.choice((self._novel(), Request("/v1/pods"))), self._drover))
        with self._drover.client(f"stranger-{self._word()}") as client:
            client.get(rng.choice(("/v1/schemas", "/v1/counts", "/v1/namespaces"))).raise_for_status()
        with self._drover.websocket(user=rng.choice(TENANTS), close_timeout=0) as socket:
            socket.send(json.dumps({"resourceType": "pod", "selector": f"tier!={self._word()}"}))
            socket.recv(wire.TIMEOUT)

    def close(self) -> None:
        self._forget(0)

    def _word(self) -> str:
        return self._rng.randbytes(5).hex()

    def _change(self) -> None:
        kube, word, namespace = self._kube, self._word(), self._rng.choice(self._data.namespaces)
        self._restarts.one()
        self._made.append(kube.create(objects.config_map(namespace, f"brief-{word}", labels={word: word})))
        if self._rng.random() < 0.1:
            grant = kube.grant(f"guest-{word}", [rule("get list", "pods")], namespace)
            self._made += grant.role, grant.binding
        self._forget(_SHORT_LIVED)

    def _forget(self, keep: int) -> None:
        while len(self._made) > keep:
            self._kube.delete(self._made.popleft())

    def _novel(self) -> Request:
        rng, word = self._rng, self._word()
        sort = ",".join(rng.choice(("", "-")) + field for field in rng.sample(_FIELDS, 2))
        field = rng.choice((*_FIELDS, f"metadata.labels[{word}]", f"metadata.annotations[{word}]"))
        term = f"{field}{rng.choice(('!=', '!~'))}{word}"
        path = f"/v1/{rng.choice(('pods', 'configmaps'))}?pagesize=100&sort={sort}&filter={term}"
        return Request(path, rng.choice((None, *TENANTS)), gzip=rng.random() < 0.5)


def outcome(resident: list[int], rounds: int) -> tuple[str, float]:
    """From each minute's memory: a table by quarters of the run, and what the last quarter added."""
    ends = [len(resident) * quarter // 4 for quarter in range(5)]
    quarters = {f"{start + 1} to {end}": median(resident[start:end]) for start, end in pairwise(ends)}
    *_, third, last = quarters.values()
    row = ("Resident", *(figure(size, "MB") for size in quarters.values()), f"{rounds:,}")
    return table(("Minutes", *quarters, "Rounds"), [row]), last / third - 1


@click.command(context_settings={"show_default": True})
@click.option("--minutes", type=click.IntRange(min=4), default=20)
@click.option("--keep", type=click.Path(file_okay=False, path_type=Path), help="Keep the control plane here.")
@click.option("--write", "page", type=PAGE, help="Replace the table in this Markdown page.")
def main(minutes: int, keep: Path | None, page: Path | None) -> None:
    """Print Drover's resident memory over time. The exit status is 1 if it is still rising."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    data, resident, rounds = DATASETS["small"], [], 0
    with (
        tempfile.TemporaryDirectory(prefix="bench-") as scratch,
        filled_plane(keep or Path(scratch, "plane"), data) as plane,
        Kube(plane.kubeconfig) as kube,
        Drover(plane.kubeconfig, Path(scratch, "drover")) as drover,
        closing(Variety(drover, kube, data)) as variety,
    ):
        process, began = drover.processes()[0], time.monotonic()
        for minute in range(1, minutes + 1):
            while (now := time.monotonic()) < began + 60 * minute:
                variety.round()
                rounds += 1
                time.sleep(max(0, now + 1 / ROUNDS_PER_SECOND - time.monotonic()))
            resident.append(process.memory_info().rss)
            progress(f"Minute {minute}: {figure(resident[-1], 'MB')}, {process.num_fds()} open files")
    text, growth = outcome(resident, rounds)
    click.echo(text)
    if page:
        replace_section(page, "soak", text)
    raise SystemExit(int(growth > LEVEL))


if __name__ == "__main__":
    main()
