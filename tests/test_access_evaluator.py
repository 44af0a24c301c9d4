"""The RBAC evaluator against the API server's own authorizer."""

from functools import partial
from random import Random

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st
from random_rbac import NAMES, VERBS, RandomRbac, allowed

from bench.rig.kube import RBAC
from gateway.access.policy import Binding, Policy, Role, RoleRef, Subject
from gateway.access.rights import Rule
from gateway.access.scope import EVERYTHING, scope_of

# Each with whether it is namespaced.
RESOURCES = {
    "pods": True,
    "pods/log": True,
    "pods/status": True,
    "secrets": True,
    "nodes": False,
    "nodes/status": False,
    "namespaces": False,
    "namespaces/status": False,
}
QUESTIONS = 200


@pytest.fixture(scope="module")
def namespaces(kube, unique):
    return [kube.namespace(unique("rbac"))["metadata"]["name"] for _ in range(3)]


class Feeder:
    """Gives a Policy what has changed since the last time, as a watch would."""

    def __init__(self, kube):
        self.kube, self.policy, self.known = kube, Policy(), {}

    def catch_up(self):
        listed = {
            (kind, (obj["metadata"].get("namespace", ""), obj["metadata"]["name"])): obj
            for kind in ("RoleBinding", "ClusterRole", "Role", "ClusterRoleBinding")
            for obj in self.kube.list(f"{RBAC}/v1", kind)
        }
        for kind, key in self.known | listed:
            if (obj := listed.get((kind, key))) != self.known.get((kind, key)):
                if kind.endswith("Binding"):
                    self.policy.set_binding(key, obj and msgspec.convert(obj, Binding))
                else:
                    self.policy.set_role(key, obj and msgspec.convert(obj, Role))
        self.known = listed


def truth(ask, verb, resource, namespace, name):
    """Whether any request that a client can make for this object is allowed."""
    is_namespace = resource.startswith("namespaces")
    if "/" in resource or verb in ("get", "update", "patch", "delete"):
        return ask(name if is_namespace else namespace, name)
    if verb in ("create", "deletecollection"):
        return ask(namespace, "")
    return (
        ask(namespace, "") or ask(namespace, name) or (is_namespace and verb == "watch" and ask(name, name))
    )


@pytest.mark.parametrize("seed", range(4))
def test_the_evaluator_answers_as_the_api_server_does(kube, unique, namespaces, seed):
    rng, feeder, answers = Random(seed), Feeder(kube), []
    spellings = [*RESOURCES, "*/status", "*/log", "pods/*"]
    rbac = RandomRbac(kube, rng, unique("p"), namespaces, ["", "apps"], spellings)
    for change in partial(rbac.grow, 8, 16), rbac.shuffle:
        change()
        rbac.settle()
        feeder.catch_up()
        for _ in range(QUESTIONS):
            user, groups = rng.choice(rbac.callers)
            verb, resource = rng.choice(VERBS), rng.choice(list(RESOURCES))
            namespaced, is_namespace = RESOURCES[resource], resource.startswith("namespaces")
            api_group = "" if is_namespace else rng.choice(["", "", "apps"])
            namespace = rng.choice(namespaces) if namespaced else ""
            name = rng.choice(namespaces if is_namespace else [*NAMES, "c"])

            scope = feeder.policy.rights(user, tuple(groups)).scope(verb, api_group, resource, namespaced)
            ask = partial(allowed, kube, user, groups, verb, api_group, resource)
            answers.append(truth(ask, verb, resource, namespace, name))
            assert scope.allows(namespace, name) == answers[-1], (
                user,
                verb,
                api_group,
                resource,
                namespace,
                name,
            )
    assert 0.05 < sum(answers) / len(answers) < 0.95


def test_system_masters_need_no_binding():
    assert Policy().rights("anyone", ("system:masters",)).scope("delete", "apps", "x", True).everything


def test_callers_with_equal_grants_share_rights_that_unrelated_changes_leave_alone():
    policy = Policy()
    policy.set_role(("", "reader"), Role((Rule(("list",), ("",), ("pods",)),)))
    for user in "ann", "bob":
        policy.set_binding(("shop", user), Binding(RoleRef("ClusterRole", "reader"), [Subject("User", user)]))
    rights = policy.rights("ann", ())
    assert policy.rights("bob", ("team",)) is rights

    for number in range(3000):
        key, subjects = ("lab", "passing"), [Subject("User", f"guest-{number}")]
        policy.set_binding(key, Binding(RoleRef("ClusterRole", "reader"), subjects))
    assert policy.rights("ann", ()) is rights
    policy.set_binding(("shop", "ann"), None)
    assert not policy.rights("ann", ()).scope("list", "", "pods", True)


def test_thousands_of_namespaces_are_held_once_for_all_types_and_verbs():
    policy = Policy()
    policy.set_role(("", "editor"), Role((Rule(("*",), ("",), ("pods",)), Rule(("list",), ("*",), ("*",)))))
    for number in range(4000):
        policy.set_binding(
            (f"n{number}", "b"), Binding(RoleRef("ClusterRole", "editor"), [Subject("User", "ann")])
        )
    rights = policy.rights("ann", ())
    pods = rights.readable("", "pods", True)
    assert len(pods.namespaces) == 4000
    assert rights.scope("list", "apps", "deployments", True).namespaces is pods.namespaces


def subsets(*words):
    return st.frozensets(st.sampled_from(words))


SCOPES = st.just(EVERYTHING) | st.builds(
    scope_of, subsets("x", "y"), subsets("a", "b"), subsets("x/a", "x/b", "y/a", "z/c")
)


@given(SCOPES, SCOPES, st.sampled_from("xyz"), st.sampled_from("abc"))
def test_scopes_combine_as_sets_of_objects(one, two, namespace, name):
    each = one.allows(namespace, name), two.allows(namespace, name)
    assert (one | two).allows(namespace, name) == any(each)
    assert (one & two).allows(namespace, name) == all(each)
    assert (one | two).fingerprint == (two | one).fingerprint
