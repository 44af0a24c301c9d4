"""Empties a node by evicting its pods as the caller, so that disruption budgets hold.

The request does the checks, the cordon and a first round of evictions; the rest goes on in the background.
Progress is an annotation on the node, which every replica can show and clear. A running drain renews it, and
stops once it finds it gone.
"""

import asyncio
import secrets
import time
from contextlib import suppress

import msgspec
from msgspec import Struct
from msgspec.json import encode

from gateway.errors import ApiError
from gateway.kube.client import MERGE_PATCH, with_query
from gateway.kube.resources import Resource, object_id
from gateway.query.fields import Field
from gateway.query.params import Query
from gateway.query.run import run_query
from gateway.query.terms import equals
from gateway.shapes import Object, dig, entries, text
from gateway.signals import Tasks
from gateway.times import parse_time
from gateway.v1.types import Viewer
from gateway.v3.context import Context, ask
from gateway.v3.mapped import document

PROGRESS = ("metadata", "annotations", "management.cattle.io/drain")
ROUND_SECONDS = 1
# A drain that has not been heard of for this long counts as interrupted.
LEASE_SECONDS = 60
_EVICTIONS_AT_ONCE = 10
_NAMED_PODS = 10

_PODS = Resource("", "v1", "Pod", "pods", namespaced=True)
_NODE_NAME = Field(("spec", "nodeName"))
_running = Tasks()


class Progress(Struct, frozen=True):
    run: str
    # draining, drained or failed
    state: str
    until: int
    message: str


def progress(node: Object) -> Progress | None:
    try:
        return msgspec.json.decode(text(dig(node, *PROGRESS)), type=Progress)
    except msgspec.DecodeError:
        return None


async def undone(viewer: Viewer, node: str, record: Progress) -> bool:
    """Whether pods have come to a drained node since, as after an uncordon that did not go through /v3."""
    pods = viewer.live.cache.loaded(_PODS.id)
    if record.state != "drained" or pods is None:
        return False
    page = await run_query(pods.table, Query(((equals(_NODE_NAME, [node]),),)))
    # Those that the drain evicted may be in the cache a moment longer.
    return any(
        not _is_static(pod)
        and _controller(pod) != "DaemonSet"
        and _scheduled_at(pod) > record.until - LEASE_SECONDS
        for pod in map(document, page.rows)
    )


def _scheduled_at(pod: Object) -> float:
    conditions = entries(dig(pod, "status", "conditions"))
    times = [each.get("lastTransitionTime") for each in conditions if each.get("type") == "PodScheduled"]
    return max(parse_time(each) or 0 for each in (pod["metadata"]["creationTimestamp"], *times))


def _is_static(pod: Object) -> bool:
    return bool(dig(pod, "metadata", "annotations", "kubernetes.io/config.mirror"))


def _named(pods: list[str]) -> str:
    more = f" and {len(pods) - _NAMED_PODS} more" if len(pods) > _NAMED_PODS else ""
    return ", ".join(pods[:_NAMED_PODS]) + more or "none"


def _id(pod: Object) -> str:
    return object_id(pod["metadata"]["namespace"], pod["metadata"]["name"])


class Drain:
    def __init__(self, viewer: Viewer, node: str, options: Object) -> None:
        self._viewer = viewer
        self._node = node
        self._options = options
        self._nodes = viewer.types.all()["node"].objects(viewer)
        self._run = secrets.token_hex(8)
        self._deadline = time.monotonic() + options["timeout"]
        self._evicted: dict[str, None] = {}
        # Why each pod is still there.
        self._left: dict[str, str] = {}

    async def start(self, context: Context) -> None:
        pods = await self._pods()
        if obstacles := [f"{_id(pod)} ({why})" for pod in pods if (why := self._obstacle(pod))]:
            raise ApiError(
                422, "InvalidState", f"Nothing was done. These pods cannot be evicted: {_named(obstacles)}"
            )
        await self._record("draining", "", {"spec": {"unschedulable": True}})
        try:
            finished = await self._round()
        except ApiError as error:
            raise ApiError(error.status, error.code, await self._fail(error.message)) from error
        await self._update("drained" if finished else "draining", self._report())
        if not finished:
            _running.start(self._continue(context))

    async def _continue(self, context: Context) -> None:
        task = asyncio.current_task()
        assert task
        with context.revocations.guarding(context.caller, task.cancel), self._viewer.live.cluster.held():
            try:
                while await self._step():
                    pass
            except ApiError as error:
                await self._fail(error.message)

    async def _step(self) -> bool:
        """Whether to go on."""
        await asyncio.sleep(ROUND_SECONDS)
        if await self._own() is None:
            return False
        if await self._round():
            await self._update("drained", "")
        elif time.monotonic() > self._deadline:
            await self._fail(f"it did not finish within {self._options['timeout']} s")
        else:
            await self._update("draining", self._report())
        return True

    async def _own(self) -> tuple[Progress, str] | None:
        """The record of this drain and the node's version, while the drain is still wanted."""
        node = (await self._nodes.get("", self._node)).json()
        found = progress(node)
        if (
            found
            and (found.run, found.state) == (self._run, "draining")
            and dig(node, "spec", "unschedulable")
        ):
            return found, node["metadata"]["resourceVersion"]
        return None

    async def _update(self, state: str, message: str) -> None:
        while own := await self._own():
            found, version = own
            if (found.state, found.message) == (
                state,
                message,
            ) and found.until > time.time() + LEASE_SECONDS / 2:
                return
            try:
                await self._record(state, message, {}, version)
                return
            except ApiError as error:
                if error.status != 409:
                    raise

    async def _record(self, state: str, message: str, also: Object | None = None, version: str = "") -> None:
        note = encode(Progress(self._run, state, int(time.time()) + LEASE_SECONDS, message)).decode()
        metadata = {"annotations": {PROGRESS[-1]: note}, **({"resourceVersion": version} if version else {})}
        patch = encode({"metadata": metadata, **(also or {})})
        await self._nodes.write("PATCH", "", self._node, patch, content_type=MERGE_PATCH)

    async def _fail(self, cause: str) -> str:
        message = f"The drain stopped, and the node stays cordoned: {cause}. {self._report()}"
        # If even this fails, the record runs out and shows as interrupted.
        with suppress(ApiError):
            await self._update("failed", message)
        return message

    def _report(self) -> str:
        left = [f"{id} ({why})" for id, why in self._left.items()]
        return f"Evicted: {_named(list(self._evicted))}. Still there: {_named(left)}."

    async def _pods(self) -> list[Object]:
        """Those that a drain removes. Static pods and, if asked, those of DaemonSets stay."""
        target = with_query(_PODS.path(), {"fieldSelector": f"spec.nodeName={self._node}"})
        return [
            pod
            for pod in (await ask(self._viewer, "GET", target))["items"]
            if not _is_static(pod)
            and not (self._options["ignoreDaemonSets"] and _controller(pod) == "DaemonSet")
        ]

    def _obstacle(self, pod: Object) -> str:
        options, controller = self._options, _controller(pod)
        if dig(pod, "status", "phase") in ("Succeeded", "Failed") or "deletionTimestamp" in pod["metadata"]:
            return ""
        if controller == "DaemonSet":
            return "a DaemonSet runs it; set ignoreDaemonSets"
        if not controller and not options["force"]:
            return "nothing would recreate it; set force"
        if not options["deleteLocalData"] and any(
            "emptyDir" in v for v in entries(pod["spec"].get("volumes"))
        ):
            return "it has local data; set deleteLocalData"
        return ""

    async def _round(self) -> bool:
        """Ask for the eviction of each pod that is not already leaving. Whether the node was found empty."""
        pods = await self._pods()
        self._left = {_id(pod): self._obstacle(pod) or "not evicted yet" for pod in pods}
        pods = [pod for pod in pods if not self._obstacle(pod)]
        for start in range(0, len(pods), _EVICTIONS_AT_ONCE):
            some = pods[start : start + _EVICTIONS_AT_ONCE]
            for outcome in await asyncio.gather(*map(self._evict, some), return_exceptions=True):
                if outcome:
                    raise outcome
        return not self._left

    async def _evict(self, pod: Object) -> None:
        metadata, id, grace = pod["metadata"], _id(pod), self._options["gracePeriod"]
        if "deletionTimestamp" not in metadata:
            options = {
                "preconditions": {"uid": metadata["uid"]},
                **({"gracePeriodSeconds": grace} if grace >= 0 else {}),
            }
            eviction = {
                "apiVersion": "policy/v1",
                "kind": "Eviction",
                "metadata": {key: metadata[key] for key in ("namespace", "name")},
                "deleteOptions": options,
            }
            try:
                await ask(
                    self._viewer,
                    "POST",
                    _PODS.path(metadata["namespace"], metadata["name"]) + "/eviction",
                    eviction,
                )
                self._evicted[id] = None
            except ApiError as error:
                # 429 is a disruption budget's "not now"; with the others the pod has gone by itself.
                if error.status not in (404, 409, 429):
                    raise
                self._left[id] = error.message
                return
        self._left[id] = "terminating"


def _controller(pod: Object) -> str:
    owners = entries(dig(pod, "metadata", "ownerReferences"))
    return next((text(owner.get("kind")) for owner in owners if owner.get("controller")), "")
