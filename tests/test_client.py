"""The Python client: its bookkeeping alone, and against a real Drover."""

import asyncio
from contextlib import aclosing, asynccontextmanager
from dataclasses import replace

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bench.rig import objects
from bench.rig.kube import rule, service_account
from bench.rig.servers import Drover, free_port
from gateway.client.endpoint import ClientError, Endpoint
from gateway.client.subscription import Subscription
from gateway.client.tracker import Frame, Place, Tracker, Watch


def apply(mirror, event):
    """Fails on any event that does not follow from what the mirror holds."""
    if event.kind in ("create", "change", "remove"):
        id = event.object["id"]
        assert (id in mirror) == (event.kind != "create"), event
        before = mirror.pop(id, None)
        if event.kind != "remove":
            mirror[id] = event.object["metadata"].get("resourceVersion", "")
            assert not before or mirror[id] != before


def frame(name, id, version, revision=""):
    return Frame(f"resource.{name}", revision, data={"id": id, "metadata": {"resourceVersion": version}})


IDS = st.sampled_from(["a", "n/b", "n/c", "m/d"])
# Between connections: objects written or deleted, whether the log was lost, and how many events get through.
ROUNDS = st.lists(st.tuples(st.lists(st.tuples(IDS, st.booleans())), st.booleans(), st.integers(0, 6)))


@given(ROUNDS)
def test_a_place_saved_between_any_two_events_leads_to_an_exact_mirror(rounds):
    truth, log, mirror, place, oldest = {}, [], {}, Place(), 0

    def serve(request):
        yield Frame("resource.start", access="rights")
        if request.get("snapshot"):
            yield from (frame("create", id, version) for id, version in truth.items())
            yield Frame("resource.synced", str(len(log)))
        elif int(request["resourceVersion"]) < oldest:
            yield Frame("resource.error", data={"error": "resourceversion too old"})
        else:
            assert request["access"] == "rights"
            yield from log[int(request["resourceVersion"]) :]

    for writes, log_lost, cut in [*rounds, ([], False, 1000), ([], False, 1000)]:
        for id, deleting in writes:
            revision = str(len(log) + 1)
            if deleting and id in truth:
                del truth[id]
                log.append(frame("remove", id, revision, revision))
            else:
                log.append(frame("change" if id in truth else "create", id, revision, revision))
                truth[id] = revision
        oldest = len(log) if log_lost else oldest
        tracker = Tracker(Watch("pod"), place)
        events = (event for each in serve(tracker.request()) for event in tracker.receive(each))
        for _, event in zip(range(cut), events, strict=False):
            apply(mirror, event)
        place = msgspec.json.decode(msgspec.json.encode(place), type=Place)
    assert mirror == truth


@pytest.fixture
def endpoint(drover):
    return Endpoint(drover.url, drover.token, (drover.data_dir / "ca.crt").read_text())


class Reader:
    def __init__(self, subscription, events):
        self.subscription, self.events, self.mirror, self.seen = subscription, events, {}, []

    async def until(self, condition):
        while not condition():
            event = await anext(self.events)
            self.seen.append((event.kind, event.object.get("metadata", {}).get("name")))
            apply(self.mirror, event)

    async def sees(self, kind, name=None):
        await self.until(lambda: (kind, name) in self.seen)
        seen, self.seen = self.seen, []
        return seen

    async def holds(self, *names):
        await self.until(lambda: sorted(id.rpartition("/")[2] for id in self.mirror) == sorted(names))


@asynccontextmanager
async def reading(endpoint, watch, place=None):
    subscription = Subscription(endpoint)
    subscription.watch(watch, place)
    async with asyncio.timeout(150), aclosing(subscription.events()) as events:
        yield Reader(subscription, events)


def test_a_watch_gives_a_snapshot_then_changes_and_can_be_dropped_and_taken_up_again(kube, endpoint, ns):
    first = kube.create(objects.pod(ns, "first"))
    kube.create(objects.pod(ns, "other", app="search"))
    watch = Watch("pods", ns, "app=billing")

    async def scenario():
        async with reading(endpoint, watch) as reader:
            await reader.sees("synced")
            await reader.holds("first")
            kube.patch(first, {"metadata": {"labels": {"app": "search"}}})
            kube.create(objects.pod(ns, "second"))
            await reader.holds("second")

            for event in reader.subscription.unwatch(watch):
                apply(reader.mirror, event)
            assert reader.mirror == {}
            reader.subscription.watch(watch)
            await reader.sees("synced")
            await reader.holds("second")

    asyncio.run(scenario())


def test_a_place_that_is_too_old_gives_only_the_difference(kube, api, endpoint, ns):
    kept, edited = (
        kube.create(objects.config_map(ns, name, labels={"a": "b"})) for name in ("kept", "edited")
    )
    api.post("/v1/configmaps", json=objects.config_map(ns, "new", labels={"a": "b"})).raise_for_status()
    api.get("/v1/configmaps", params={"pagesize": 1}).raise_for_status()
    held = {f"{ns}/kept": kept["metadata"]["resourceVersion"], f"{ns}/edited": "1", f"{ns}/gone": "1"}
    place = Place(edited["metadata"]["resourceVersion"], "other rights", dict(held))

    async def scenario():
        async with reading(endpoint, Watch("configmap", ns, "a=b"), place) as reader:
            reader.mirror = held
            changes = {each for each in await reader.sees("synced") if each[1]}
            assert changes == {("change", "edited"), ("create", "new"), ("remove", "gone")}

    asyncio.run(scenario())


def test_a_mirror_follows_the_callers_rights(kube, endpoint, ns):
    for name in "a", "b":
        kube.create(objects.pod(ns, name))
    account = service_account(ns, "default")

    async def scenario():
        async with reading(replace(endpoint, token=kube.token(ns, "default")), Watch("pod")) as reader:
            await reader.sees("error")
            with kube.grant(account, [rule("get watch", "pods", names=["a"])], ns):
                await reader.holds("a")
                with kube.grant(account, [rule("list watch", "pods")], ns):
                    await reader.holds("a", "b")
                await reader.holds("a")
            await reader.holds()

    asyncio.run(scenario())


def test_a_killed_drover_costs_no_event_and_a_logout_ends_the_subscription(plane, kube, drover, ns, tmp_path):
    first = kube.create(objects.pod(ns, "first"))

    async def scenario(server):
        async with reading(Endpoint(server.url, server.token), Watch("pod", ns)) as reader:
            await reader.sees("synced")
            await reader.holds("first")
            server.kill()
            kube.delete(kube.create(objects.pod(ns, "brief")))
            kube.delete(first)
            await asyncio.to_thread(server.start)
            seen = await reader.sees("remove", "first")
            # Only a resumed watch can tell of a pod that came and went.
            assert {("error", None), ("resumed", None), ("create", "brief"), ("remove", "brief")} <= set(seen)

            with server.client() as client:
                client.post("/v1/logout").raise_for_status()
            with pytest.raises(ClientError, match="drover login"):
                await reader.sees("never")

    with Drover(plane.kubeconfig, tmp_path) as server:
        asyncio.run(scenario(server))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"token": "wrong"}, "does not accept the token"),
        ({"ca": ""}, "cannot trust"),
        ({"ca": "text"}, "not a PEM certificate"),
        ({"url": f"https://127.0.0.1:{free_port()}"}, "cannot reach"),
    ],
)
def test_a_first_connection_that_fails_says_why(endpoint, changes, message):
    faulty = replace(endpoint, **changes)
    with pytest.raises(ClientError, match=message):
        faulty.request("GET", "/v1")
    with pytest.raises(ClientError, match=message):
        asyncio.run(anext(Subscription(faulty).events()))


@pytest.mark.parametrize(
    "url",
    [
        "",
        "127.0.0.1",
        "file:///tmp",
        "https://",
        "https://a:b@localhost",
        "https://localhost:99999",
        "https://[::1",
    ],
)
def test_only_a_plain_http_or_https_url_is_taken(url):
    with pytest.raises(ClientError, match="the URL"):
        Endpoint(url)
