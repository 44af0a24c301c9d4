"""The column engine against a naive model, while the rows change under it."""

import asyncio
from collections import Counter
from random import Random
from typing import NamedTuple

import pytest

from gateway import signals
from gateway.errors import ApiError
from gateway.query import table as tables
from gateway.query.columns import Reader
from gateway.query.params import parse_query
from gateway.query.run import MAX_SUMMARY_ENTRIES, run_query
from gateway.query.table import Table
from gateway.query.values import Order


class Thing(NamedTuple):
    id: str
    size: int | None
    colour: str | None
    serial: int


FILTERS = {
    "size>5": lambda thing: thing.size is not None and thing.size > 5,
    "size notin (1,20)": lambda thing: thing.size not in (1, 20),
    "colour~E": lambda thing: "e" in (thing.colour or "").lower(),
    'colour="",size<3': lambda thing: not thing.colour or (thing.size is not None and thing.size < 3),
    "colour!=red": lambda thing: thing.colour != "red",
    "serial~7": lambda thing: "7" in str(thing.serial),
    "id in (t1,T1,t2,t30)": lambda thing: thing.id in ("t1", "T1", "t2", "t30"),
}
KEYS = {
    "size": lambda thing: (thing.size is None, thing.size or 0),
    "colour": lambda thing: (thing.colour or "").lower(),
    "serial": lambda thing: thing.serial,
}


def reader(field):
    name = field.path[0]
    return Reader(
        lambda thing: getattr(thing, name), Order.TEXT if name in ("id", "colour") else Order.NUMBER
    )


class Shelf:
    """A table and a plain dict that take the same random changes."""

    def __init__(self, seed, ids):
        self.rng, self.ids = Random(seed), ids
        self.table, self.things = Table(reader), {}

    def change(self, times):
        rng = self.rng
        for _ in range(times):
            id = f"{rng.choice('tT')}{rng.randrange(self.ids)}"
            if id in self.things and rng.random() < 0.4:
                del self.things[id]
                self.table.remove(id)
            else:
                size, colour = (
                    rng.choice([None, 1, 2, 9, 20, 100]),
                    rng.choice([None, "", "red", "Red", "blue"]),
                )
                self.things[id] = Thing(id, size, colour, rng.randrange(10**9))
                self.table.put(self.things[id])

    async def check_a_query(self):
        rng = self.rng
        filters = rng.sample(list(FILTERS), rng.randrange(3))
        sort = [rng.choice(["", "-"]) + key for key in rng.sample(list(KEYS), rng.randrange(3))]
        size, number = rng.choice([3, 50, 10**6]), rng.choice([1, 1, 2])
        params = {"sort": ",".join(sort), "pagesize": str(size), "page": str(number), "summary": "colour"}
        query = parse_query({"filter": filters, **{name: [value] for name, value in params.items()}})

        page = await run_query(self.table, query)

        expected = [thing for thing in self.things.values() if all(FILTERS[text](thing) for text in filters)]
        expected.sort(key=lambda thing: (thing.id.lower(), thing.id))
        for key in reversed(sort):
            expected.sort(key=KEYS[key.lstrip("-")], reverse=key.startswith("-"))
        rows = expected[(number - 1) * size : number * size]
        colours = {
            colour: {"total": n} for colour, n in Counter(row.colour for row in rows).items() if colour
        }
        assert (page.count, page.rows) == (len(expected), rows)
        assert page.next_offset == (number * size if number * size < len(expected) else None)
        assert page.summary == ([{"property": "colour", "counts": colours}] if colours else [])


@pytest.fixture(params=["roomy", "cramped"])
def room(request, monkeypatch):
    if request.param == "cramped":
        monkeypatch.setattr(tables, "MAX_COLUMNS", 2)
        monkeypatch.setattr(tables, "MAX_ORDERS", 1)


@pytest.mark.parametrize(("seed", "ids"), [(1, 1), (2, 10), (3, 300)])
def test_queries_between_changes_give_what_the_model_does(room, seed, ids):
    async def play():
        shelf = Shelf(seed, ids)
        for _ in range(150):
            shelf.change(shelf.rng.choice([0, 1, 1, 5, 40, 400]))
            await shelf.check_a_query()

    asyncio.run(play())


@pytest.mark.parametrize("seed", range(3))
def test_queries_that_overlap_each_other_and_changes_give_the_rows_as_they_are_at_the_end(
    room, seed, monkeypatch
):
    shelf = Shelf(seed, 400)
    shelf.change(800)
    # Queries then pause in the middle of reading a column, testing its values, and building or mending an order.
    monkeypatch.setattr(signals.Pacer, "due", lambda pacer: shelf.rng.random() < 0.3)

    async def ask():
        for _ in range(25):
            await shelf.check_a_query()

    async def play():
        asking = asyncio.gather(*(ask() for _ in range(4)))
        while not asking.done():
            shelf.change(shelf.rng.choice([0, 0, 0, 1, 1, 8, 60]))
            # As a watch does between its events.
            await signals.Pacer().rest()
        await asking

    asyncio.run(play())


def test_a_query_that_is_abandoned_halfway_leaves_the_table_right(monkeypatch):
    shelf = Shelf(1, 400)
    shelf.change(800)
    monkeypatch.setattr(signals.Pacer, "due", lambda pacer: True)

    async def play():
        for steps in range(0, 60, 3):
            abandoned = asyncio.create_task(shelf.check_a_query())
            for _ in range(steps):
                await asyncio.sleep(0)
            abandoned.cancel()
            shelf.change(30)
            await shelf.check_a_query()

    asyncio.run(play())


def test_a_summary_with_too_many_values_is_refused():
    table = Table(reader, (Thing(str(n), 1, "red", n) for n in range(MAX_SUMMARY_ENTRIES + 1)))
    with pytest.raises(ApiError, match="too many entries"):
        asyncio.run(run_query(table, parse_query({"summary": ["serial"], "summaryonly": [""]})))
