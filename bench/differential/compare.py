"""Takes two answers apart into single differences, and names those that are deliberate."""

import json
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache
from itertools import combinations
from typing import Any

from bench.differential.deliberate import ABSENT, RULES, Cluster, Difference, Path
from bench.differential.exchange import Answer, Case, Side
from bench.differential.model import QUIRKS
from bench.differential.world import PROJECTS
from bench.rig.objects import Object

# Errors that a server words itself. Clients go by their status and code.
_OWN_CODES = (
    *("PermissionDenied", "MethodNotAllowed", "InvalidBodyContent", "ServerError", "BadRequest"),
    *("unknown revision", "invalid revision query param"),
)
# Arrays whose order means nothing. They are compared as sets.
_UNORDERED = ("relationships", "collectionMethods", "resourceMethods", "verbs")
_SELECTION = ("count", "continue", "pagination", "summary")

_HIDDEN = "hidden-labels"
NAMES = {*RULES, *QUIRKS, _HIDDEN}

# A difference and the name of the rule that explains it, if one does.
Finding = tuple[Difference, str | None]


class Comparer:
    def __init__(self, steve: Side, drover: Side, cluster: Cluster) -> None:
        self._steve = steve
        self._drover = drover
        self._cluster = cluster
        self._whole: Callable[[str, str], tuple[Answer, Answer]] = cache(
            lambda user, path: self._ask(Case(user, path))
        )

    def _ask(self, case: Case) -> tuple[Answer, Answer]:
        return self._steve.ask(case), self._drover.ask(case)

    def compare(self, case: Case) -> list[Finding]:
        return list(self._findings(case, *self._ask(case)))

    def _findings(self, case: Case, steve: Answer, drover: Answer) -> Iterator[Finding]:
        whole = Difference(case, self._cluster, (steve, drover), ({}, {}), (), None, None)

        def judged(
            path: Path, one: Any, two: Any, rows: tuple[Object, Object] = ({}, {})
        ) -> Iterator[Finding]:
            for where, a, b in _leaves(path, one, two):
                difference = replace(whole, rows=rows, path=where, steve=a, drover=b)
                yield difference, next((name for name, rule in RULES.items() if rule(difference)), None)

        if _outcome(steve) != _outcome(drover):
            yield from judged(("status",), _outcome(steve), _outcome(drover))
            if case.question and drover.status == 200 and not self._drover_is_right(case, drover):
                yield replace(whole, path=("rows",), drover=_selection(drover.body)), None
            return
        yield from judged(("headers",), steve.headers, drover.headers)
        yield from judged(("repeated keys",), sorted(steve.repeated), sorted(drover.repeated))
        yield from judged(("stored",), steve.stored, drover.stored)
        one, two = steve.body, drover.body
        if not (isinstance(one, dict) and isinstance(two, dict)):
            yield from judged(("body",), one, two)
        elif steve.status >= 400:
            own = one["code"] in _OWN_CODES or case.path.startswith("/v1/schema")
            worded = ("message", "fieldName") if own else ()
            yield from judged(("error",), _without(one, *worded), _without(two, *worded))
        elif one.get("type") != "collection":
            yield from judged((), one, two, (one, two))
        else:
            apart = ("data", *(_SELECTION if case.question else ()))
            yield from judged(("envelope",), _without(one, *apart), _without(two, *apart))
            ones, twos = ({row["id"]: row for row in body["data"]} for body in (one, two))
            for id in ones.keys() & twos.keys():
                yield from judged((), ones[id], twos[id], (ones[id], twos[id]))
            if case.question is None:
                for id in ones.keys() ^ twos.keys():
                    rows = ones.get(id, {}), twos.get(id, {})
                    yield from judged(("row",), ones.get(id, ABSENT), twos.get(id, ABSENT), rows)
            elif _selection(one) == _selection(two):
                yield from judged(("pagination",), _pagination(one), _pagination(two))
            else:
                difference = replace(whole, path=("rows",), steve=_selection(one), drover=_selection(two))
                yield from self._explain_selection(difference)

    def _projects(self, user: str) -> dict[str, str]:
        return {
            name: project
            for name, project in PROJECTS.items()
            if self._cluster.reads(user, "namespace", name)
        }

    def _drover_is_right(self, case: Case, answer: Answer) -> bool:
        rows = self._whole(case.user, case.path)[1].body["data"]
        return bool(case.question and case.question.explains(answer.body, rows, self._projects(case.user)))

    def _explain_selection(self, difference: Difference) -> Iterator[Finding]:
        """By the fewest of Steve's mistakes that give its answer. "whole list" stands for those in the rows it has."""
        case, (steve, drover) = difference.case, difference.answers
        assert case.question
        wholes = self._whole(case.user, case.path)
        causes = (*QUIRKS, _HIDDEN, "whole list")
        subsets = (each for size in range(1, len(causes) + 1) for each in combinations(causes, size))
        for quirks in subsets if self._drover_is_right(case, drover) else ():
            rows = wholes["whole list" not in quirks].body["data"]
            projects = self._projects(case.user)
            if _HIDDEN in quirks:
                uncut = {row["id"]: row for row in self._whole("root", case.path)[0].body["data"]}
                rows, projects = (
                    [uncut[row["id"]] if row["kind"] == "Namespace" else row for row in rows],
                    PROJECTS,
                )
            if case.question.explains(steve.body, rows, projects, quirks):
                yield from ((difference, name) for name in quirks if name != "whole list")
                if "whole list" in quirks:
                    yield from self._findings(Case(case.user, case.path), *wholes)
                return
        yield difference, None


def _outcome(answer: Answer) -> tuple[int, str]:
    failed = answer.status >= 400 and isinstance(answer.body, dict)
    return answer.status, answer.body.get("code", "") if failed else ""


def _without(obj: Object, *keys: str) -> Object:
    return {key: value for key, value in obj.items() if key not in keys}


def _selection(body: Object) -> list[Any]:
    return [body.get("count"), body.get("continue"), [row["id"] for row in body["data"]], body.get("summary")]


def _pagination(body: Object) -> Object:
    """The order of a URL's parameters means nothing."""
    pagination = dict(body.get("pagination", {}))
    if "next" in pagination:
        path, _, query = pagination["next"].partition("?")
        pagination["next"] = path, sorted(query.split("&"))
    return pagination


def _leaves(path: Path, one: Any, two: Any) -> Iterator[tuple[Path, Any, Any]]:
    if one == two:
        return
    if path[-1:] == ("relationships",):
        one, two = (_by_relation(each) if each is not ABSENT else each for each in (one, two))
    elif path[-3:] == ("associatedData", 0, "data"):
        one, two = ({each.get("childName") or each["podName"]: each for each in side} for side in (one, two))
    elif path and path[-1] in _UNORDERED and isinstance(one, list) and isinstance(two, list):
        one, two = dict.fromkeys(one, True), dict.fromkeys(two, True)
    if isinstance(one, dict) and isinstance(two, dict):
        for key in one | two:
            yield from _leaves((*path, key), one.get(key, ABSENT), two.get(key, ABSENT))
    elif isinstance(one, list) and isinstance(two, list) and len(one) == len(two):
        for index, pair in enumerate(zip(one, two, strict=True)):
            yield from _leaves((*path, index), *pair)
    else:
        yield path, one, two


def _by_relation(entries: list[Object] | None) -> Object:
    described = ("state", "message", "error", "transitioning")
    return {json.dumps(_without(entry, *described), sort_keys=True): entry for entry in entries or ()}
