"""One request, and a server's answer to it in a form that can be compared."""

import json
import re
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlencode

import httpx
import yaml

from bench.differential.model import Question
from bench.differential.world import USERS
from bench.rig.kube import Kube
from bench.rig.objects import Object
from bench.rig.servers import Server

_HEADERS = ("content-type", "content-encoding", "warning", "x-api-schemas")
# Each write to the cluster makes these anew.
_FRESH = re.compile(r'"(uid|resourceVersion|creationTimestamp|deletionTimestamp|time)": ?"[^"]*"')
_YOUNG = re.compile(r'"\d{1,2}s"')
EDITOR = "editor"
_MANAGERS = ("python-httpx", EDITOR)
CURRENT_VERSION = "<the current resourceVersion>"


@dataclass(frozen=True)
class Case:
    user: str
    path: str
    params: Sequence[tuple[str, str]] = ()
    method: str = "GET"
    headers: Mapping[str, str] = field(default_factory=dict)
    body: str = ""
    # What `params` ask of a list.
    question: Question | None = None
    # The object that a write is about, and whether it exists beforehand. Each server gets it in that state.
    subject: Object | None = None
    existing: bool = False
    # The caller's mistake, if the request holds one on purpose.
    mistake: str = ""

    @property
    def target(self) -> str:
        return f"{self.path}?{urlencode(self.params)}" if self.params else self.path

    def param(self, name: str) -> str | None:
        return dict(self.params).get(name)

    def __str__(self) -> str:
        query = "&".join(f"{name}={value}" for name, value in self.params)
        parts = self.user, self.method, f"{self.path}?{query}".rstrip("?"), *self.headers.values(), self.body
        return " ".join(f"{part:.300}" for part in parts if part)


@dataclass
class Answer:
    status: int
    headers: dict[str, str]
    body: Any
    # Keys that one JSON object held twice.
    repeated: set[str]
    # Unix times between which the server answered.
    between: tuple[float, float]
    # The subject as the cluster holds it afterwards.
    stored: Object | None = None


class Side:
    """One of the two servers."""

    def __init__(self, server: Server, client: httpx.Client, kube: Kube) -> None:
        self._server = server
        self._client = client
        self._kube = kube

    def ask(self, case: Case) -> Answer:
        if case.subject is None:
            return self._send(case, case.body)
        version = self._kube.create(case.subject)["metadata"]["resourceVersion"] if case.existing else "1"
        answer = self._send(case, case.body.replace(CURRENT_VERSION, version))
        answer.stored = self._take_away(case.subject)
        made = answer.body.get("metadata", {}) if answer.status == 201 else {}
        if "generateName" in made:
            answer.stored = self._take_away(case.subject | {"metadata": made})
        text = _FRESH.sub(r'"\1": "fresh"', json.dumps([answer.body, answer.stored]))
        text = _YOUNG.sub('"fresh"', text)
        if "generateName" in made:
            text = text.replace(made["name"], made["generateName"] + "fresh")
        answer.body, answer.stored = json.loads(text, object_hook=_by_any_server)
        return answer

    def _take_away(self, obj: Object) -> Object | None:
        kube = self._kube
        if not kube.exists(obj):
            return None
        stored = kube.get(obj)
        kube.patch(obj, {"metadata": {"finalizers": None}})
        kube.http.delete(kube.path(obj), params={"gracePeriodSeconds": 0})
        return stored

    def _send(self, case: Case, body: str) -> Answer:
        headers = [*self._server.headers(case.user, USERS[case.user]), *case.headers.items()]
        began = time.time()
        reply = self._client.request(case.method, case.target, headers=headers, content=body)
        ended = time.time()
        url = self._server.url
        shown = {name: reply.headers[name].replace(url, "") for name in _HEADERS if name in reply.headers}
        if "content-type" in shown:
            shown["content-type"] = shown["content-type"].partition(";")[0]
        if not reply.content:
            shown.pop("content-encoding", None)
        repeated: set[str] = set()
        text = reply.text.replace(url, "").replace(url.replace("/", "\\/"), "")
        parsed = _parse(shown.get("content-type", ""), text, repeated) if text else None
        return Answer(reply.status_code, shown, parsed, repeated, (began, ended))


def _by_any_server(obj: Object) -> Object:
    """Unless a write names a field manager, Kubernetes names one after the program that sent it."""
    if "managedFields" in obj:
        entries = [
            e if e["manager"] in _MANAGERS else e | {"manager": "server"} for e in obj["managedFields"]
        ]
        obj["managedFields"] = {f"{e['manager']} {e.get('subresource', '')}".strip(): e for e in entries}
    return obj


def _parse(media_type: str, text: str, repeated: set[str]) -> Any:
    def build(pairs: list[tuple[str, Any]]) -> Object:
        built = dict(pairs)
        if len(built) < len(pairs):
            keys = [key for key, _ in pairs]
            repeated.update(key for key in built if keys.count(key) > 1)
        return built

    decoder = json.JSONDecoder(object_pairs_hook=build)
    match media_type:
        case "application/json":
            return decoder.decode(text)
        case "application/yaml":
            return yaml.load(text, yaml.CSafeLoader)
        case "text/html":
            return decoder.raw_decode(text.partition("var data =")[2].lstrip())[0]
        case "application/jsonl":
            first, *rest = (decoder.decode(line) for line in text.split("\n") if line)
            if first.get("type") != "collection":
                return first
            summary = [line for line in rest if "property" in line]
            return (
                first | {"data": rest[: len(rest) - len(summary)]} | ({"summary": summary} if summary else {})
            )
    return text
