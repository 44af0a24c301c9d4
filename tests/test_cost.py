"""What requests and changes cost, counted in steps and in bytes held rather than in time."""

import asyncio
import gc
import socket
import tracemalloc
from dataclasses import replace
from random import Random

import pytest

from bench import wire
from bench.dashboard import Request
from bench.rig.kube import RBAC
from bench.rig.objects import named
from gateway import signals
from gateway.cache.cursor import Cursor
from gateway.cache.log import LOG_SECONDS, Change, Entry, Log
from gateway.cache.row import plain_row
from gateway.cache.shape import Shaper
from gateway.cache.store import Store
from gateway.kube.client import Client
from gateway.kube.kubeconfig import from_file
from gateway.kube.resources import Resource
from gateway.kube.tables import Item, Source
from gateway.query import orders
from gateway.query.params import parse_query
from gateway.query.run import run_query
from tests.sockets import cached

THINGS = Resource(
    group="example.com",
    version="v1",
    kind="Thing",
    plural="things",
    namespaced=False,
    verbs=("list", "watch"),
)


def thing(shaper, number, revision, **spec):
    metadata = {"name": f"t{number}", "uid": str(number), "resourceVersion": str(revision)}
    return shaper.row(Item({"metadata": metadata, "spec": spec}))


def filled_store(count, spec=lambda number: {"size": number}):
    store = Store(Shaper(THINGS, [], lambda type_id: False))
    for number in range(count):
        store.put(thing(store.shaper, number, 1, **spec(number)))
    store.relisted([], 1, store.shaper)
    asyncio.run(store.settle())
    return store


def ask(store, **params):
    return run_query(store.table, parse_query({name: [value] for name, value in params.items()}))


@pytest.fixture
def pausing_at_every_step(monkeypatch):
    monkeypatch.setattr(signals.Pacer, "due", lambda pacer: True)


async def pauses(work):
    task, count = asyncio.ensure_future(work), 0
    while not task.done():
        count += 1
        await asyncio.sleep(0)
    task.result()
    return count


@pytest.mark.parametrize("reflector_stops", [False, True])
def test_a_relist_lets_others_run_and_no_query_sees_half_of_it(reflector_stops, pausing_at_every_step):
    store = filled_store(200)
    changes = [Change(row, thing(store.shaper, row.uid, 2, size=-1)) for row in store.table.rows()]

    async def play():
        store.relisted(changes, 2, store.shaper)
        reflector = asyncio.create_task(store.settle())
        for _ in range(50):
            await asyncio.sleep(0)
        assert {row.revision for row in store.table.rows()} == {1, 2}
        assert store.revision == 1
        if reflector_stops:
            reflector.cancel()
        return await ask(store, filter="spec.size=-1")

    assert asyncio.run(play()).count == 200
    (entry,) = store.log.after(1, 10)
    assert (entry.since, entry.revision) == (1, 2)
    assert [change.row.name for change in entry.changes] == [f"t{number}" for number in range(200)]


def test_a_relist_with_too_many_changes_ends_the_log_instead_of_filling_it(monkeypatch):
    monkeypatch.setattr("gateway.cache.store.MAX_RELIST_EVENTS", 5)
    store = filled_store(6)
    followed = store.log
    store.relisted([Change(row, row, gone=True) for row in store.table.rows()], 2, store.shaper)
    assert asyncio.run(ask(store)).count == 0
    assert followed.closed
    assert (store.log.floor, store.log.after(0, 10)) == (2, [])


def test_an_order_that_is_merged_from_many_runs_is_sorted(monkeypatch):
    monkeypatch.setattr(orders, "_RUN", 16)
    sizes = Random(1).choices(range(40), k=700)
    store = filled_store(len(sizes), lambda number: {"size": sizes[number]})
    rows = asyncio.run(ask(store, sort="-spec.size")).rows
    expected = sorted((-size, f"t{number}") for number, size in enumerate(sizes))
    assert [row.name for row in rows] == [name for _, name in expected]


def test_megabyte_values_are_matched_a_few_at_a_time(pausing_at_every_step):
    store = filled_store(20, lambda number: {"blob": f"{number:05}" * 200_000})
    asyncio.run(ask(store, filter="spec.blob~first"))
    assert asyncio.run(pauses(ask(store, filter="spec.blob~second"))) >= 10


def test_memory_levels_off_under_endless_edits_and_queries_that_never_repeat(monkeypatch):
    monkeypatch.setattr("gateway.cache.log.LOG_BYTES", 50_000)
    store, rng = filled_store(50), Random(1)

    async def held_at_most(rounds):
        most = 0
        for round in range(rounds):
            for number in range(50):
                revision = store.revision + 1
                store.apply(
                    thing(store.shaper, number, revision, word=rng.randbytes(50).hex()), False, revision
                )
            word = rng.randbytes(4).hex()
            await ask(store, sort="spec.word", filter=f"spec.word~{word}")
            await ask(store, sort=f"metadata.labels[{word}]")
            if round % 10 == 0:
                gc.collect()
                most = max(most, tracemalloc.get_traced_memory()[0])
        return most

    gc.freeze()
    tracemalloc.start()
    try:
        earlier, later = (asyncio.run(held_at_most(100)) for _ in range(2))
    finally:
        tracemalloc.stop()
        gc.unfreeze()
    # The later edits alone hold 500 KB of text.
    assert later - earlier < 200_000


def logged(revision, size=0, **fields):
    row = plain_row("thing", f"t{revision}", {"blob": "x" * size})
    return Entry(revision, (Change(None, row),), **fields)


@pytest.mark.parametrize(("size", "floor"), [(0, 0), (50_000, 5)], ids=["small", "large"])
def test_a_log_drops_old_changes_only_once_it_is_past_a_small_size(size, floor):
    log = Log(0)
    for revision in range(1, 11):
        log.append(logged(revision, size, logged_at=0 if revision <= 5 else LOG_SECONDS))
    assert log.covers(0)
    log.append(logged(11, size, logged_at=LOG_SECONDS + 1))
    assert [entry.revision for entry in log.after(0, 20)] == list(range(floor + 1, 12))
    assert [revision for revision in range(12) if log.covers(revision)] == list(range(floor, 12))


def test_a_cursor_that_is_woken_for_each_event_leaves_no_cyclic_garbage():
    log = Log(0)
    cursor = Cursor(log, history=None, revision=0, view=lambda row: row)

    async def garbage():
        gc.collect()
        for revision in range(1, 1001):
            asyncio.get_running_loop().call_soon(log.append, logged(revision))
            assert [event.revision for event in await cursor.read()] == [revision]
        return gc.collect()

    gc.disable()
    try:
        assert asyncio.run(garbage()) == 0
    finally:
        gc.enable()


def test_a_page_that_turns_out_too_large_is_fetched_in_parts(plane, kube, monkeypatch):
    monkeypatch.setattr("gateway.kube.tables.MAX_PAGE_BYTES", 30_000)
    roles = replace(THINGS, group=RBAC, kind="ClusterRole", plural="clusterroles")

    async def names_by_page():
        client = Client(from_file(plane.kubeconfig))
        try:
            pages = Source(client, roles).pages()
            return [[item.object["metadata"]["name"] for item in page.entries()] async for page in pages]
        finally:
            await client.close()

    pages = asyncio.run(names_by_page())
    listed = [role["metadata"]["name"] for role in kube.list(f"{RBAC}/v1", "ClusterRole")]
    assert len(pages) > 2
    assert [name for page in pages for name in page if name.startswith("system:")] == [
        name for name in listed if name.startswith("system:")
    ]


def test_long_lists_that_callers_abandon_leave_nothing_behind(drover, kube, ns):
    made = [
        kube.create(named("v1", "ConfigMap", f"big-{number}", ns) | {"data": {"blob": "x" * 900_000}})
        for number in range(8)
    ]
    cached(drover, made[-1])
    request, process = wire.encode(Request(f"/v1/configmaps/{ns}"), drover), drover.processes()[0]

    def abandon(times):
        for _ in range(times):
            with (
                socket.create_connection(("127.0.0.1", drover.port)) as plain,
                drover.ssl.wrap_socket(plain, server_hostname="127.0.0.1") as connection,
            ):
                connection.sendall(request)
                assert connection.recv(12) == b"HTTP/1.1 200"
        return process.memory_info().rss

    before = abandon(10)
    assert abandon(60) - before < 40e6
    for each in made:
        kube.delete(each)
