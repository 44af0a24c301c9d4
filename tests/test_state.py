import copy
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway import data
from gateway.state.profiles import profile_of
from gateway.state.summary import State, annotate_conditions, displayed, strip_conditions, summarize
from tests.any_json import damaged, mistypings, quick

THEN, LATER = "2024-01-01T00:00:00Z", "2024-01-02T00:00:00Z"
DELETED = {"deletionTimestamp": THEN}
CUSTOM = "example.test/Widget"


def condition(words, message=None):
    """From "Type Status [Reason]"."""
    fields = dict(zip(("type", "status", "reason"), words.split(), strict=False))
    return fields if message is None else fields | {"message": message}


def having(*conditions, metadata=None, spec=None, **status):
    if conditions:
        status["conditions"] = [condition(entry) if isinstance(entry, str) else entry for entry in conditions]
    return {"metadata": metadata or {}, "spec": spec or {}, "status": status}


def state_of(kind, obj):
    group, _, kind = kind.rpartition("/")
    return summarize(group, kind, obj)


def brief(state):
    return " ".join([state.name, *["E"] * state.error, *["T"] * state.transitioning])


def waiting(reason, **more):
    return [{"name": "app", "state": {"waiting": {"reason": reason, **more}}}]


def exited(code, reason):
    return [{"name": "app", "state": {"terminated": {"exitCode": code, "reason": reason}}}]


def rollout(*conditions, wanted=3, spec=None, **counts):
    names = ("replicas", "updatedReplicas", "availableReplicas", "readyReplicas")
    full = dict.fromkeys((*names, "currentReplicas", "fullyLabeledReplicas"), 3)
    return having(*conditions, spec={"replicas": wanted, **(spec or {})}, **full | counts)


def daemons(**counts):
    names = ("desiredNumberScheduled", "currentNumberScheduled", "updatedNumberScheduled")
    full = dict.fromkeys((*names, "numberAvailable", "numberReady"), 3)
    return having(observedGeneration=1, **full | counts)


@pytest.mark.parametrize(
    ("kind", "obj", "expected"),
    [
        ("ConfigMap", {}, "active"),
        ("ConfigMap", having(metadata=DELETED), "removing T"),
        ("Namespace", having(phase="Terminating", metadata=DELETED), "terminating"),
        ("PersistentVolumeClaim", having(phase="Pending"), "pending"),
        ("PersistentVolumeClaim", having(phase="Bound", metadata=DELETED), "bound"),
        ("apps/Deployment", having("Available False"), "updating T"),
        ("apps/Deployment", having("Available False", "Progressing False"), "error E"),
        ("apps/Deployment", rollout("Available True", updatedReplicas=2), "in-progress T"),
        ("apps/Deployment", having("Stalled True"), "failed E"),
        ("apps/ReplicaSet", having("ReplicaFailure True"), "error E"),
        ("batch/Job", having("Complete True"), "active"),
        ("batch/Job", having("Failed True"), "error E"),
        ("Node", having("DiskPressure False", "Ready True"), "active"),
        ("Node", having("Ready Unknown"), "unavailable E"),
        ("Node", having("DiskPressure True", "Ready True"), "error E"),
        ("Service", having(spec={"type": "LoadBalancer", "clusterIP": "10.0.0.1"}), "pending T"),
        ("autoscaling/HorizontalPodAutoscaler", having("ScalingActive False NoMetrics"), "pending E"),
        ("apiextensions.k8s.io/CustomResourceDefinition", having("NamesAccepted False"), "failed E"),
        ("apiextensions.k8s.io/CustomResourceDefinition", having("Established False"), "failed E"),
        ("helm.cattle.io/HelmChart", having("Failed True"), "error E"),
        ("management.cattle.io/Cluster", having("Ready True", "Waiting False"), "waiting E"),
        (CUSTOM, having("Ready False"), "unavailable T"),
        (CUSTOM, having("Ready Unknown"), "unavailable E"),
        (CUSTOM, having("Ready False", "Available False"), "updating T"),
        (CUSTOM, having("Ready False", "Reconciling True"), "reconciling T"),
        (CUSTOM, having("Paused True ByUser"), "byuser T"),
        (CUSTOM, having("Paused True"), "active T"),
        (CUSTOM, having("Synced False Error"), "error E"),
        (CUSTOM, having("Stalled True", "Built False"), "building E"),
        (CUSTOM, having("Built Unknown", "Saved Unknown"), "building T"),
        (CUSTOM, having("Built Unknown", "Saved False"), "saving E T"),
        (CUSTOM, having("Active False"), "activating E"),
        (CUSTOM, having("Ready False", phase="Succeeded"), "succeeded"),
        (CUSTOM, having("Ready False", phase="Starting"), "unavailable T"),
        (CUSTOM, having(spec={"active": False}, phase="Running"), "inactive"),
        (CUSTOM, having(display={"state": "Modified", "error": True}, summary={"state": "x"}), "modified E"),
        (CUSTOM, having("Failed True", summary={"state": "active"}), "error E"),
        ("example.test/Node", having("DiskPressure True"), "active"),
    ],
)
def test_states_shared_with_steve(kind, obj, expected):
    assert brief(state_of(kind, obj)) == expected


@pytest.mark.parametrize(
    ("kind", "obj", "expected"),
    [
        ("Node", having("Ready False"), "unavailable E"),
        ("PersistentVolumeClaim", having(phase="Lost"), "lost E"),
        ("PersistentVolume", having(phase="Failed"), "failed E"),
        ("Namespace", having("NamespaceDeletionDiscoveryFailure True", phase="Terminating"), "terminating E"),
        ("ReplicationController", having("ReplicaFailure True"), "error E"),
        ("apiregistration.k8s.io/APIService", having("Available False"), "updating E"),
        ("autoscaling/HorizontalPodAutoscaler", having("ScalingActive False ScalingDisabled"), "active"),
        ("serving.knative.dev/Service", having("Ready Unknown"), "unavailable T"),
        (CUSTOM, having("Ready False", phase="Failed"), "unavailable E"),
        (CUSTOM, having("Updated True", "Updating False"), "active"),
        (CUSTOM, having("Active False", "Ready True"), "active"),
        (CUSTOM, having("Ready True", "Pending False", "Degraded False", "Novel Unknown"), "active"),
    ],
)
def test_error_means_that_someone_has_to_act(kind, obj, expected):
    assert brief(state_of(kind, obj)) == expected


def unready(*conditions, phase="Running", **status):
    return having(*conditions, "Ready False", phase=phase, **status)


@pytest.mark.parametrize(
    ("cell", "pod", "expected"),
    [
        ("Running", having("Ready True", phase="Running"), "running"),
        ("Running", unready(), "running T"),
        ("Terminating", having("Ready True", phase="Running", metadata=DELETED), "terminating"),
        ("Terminating", unready(containerStatuses=exited(143, "Error"), metadata=DELETED), "terminating T"),
        ("Terminating", unready(phase="Failed", metadata=DELETED), "terminating T"),
        ("ContainerCreating", unready(containerStatuses=waiting("ContainerCreating")), "containerCreating T"),
        ("CrashLoopBackOff", unready(containerStatuses=waiting("CrashLoopBackOff")), "crashLoopBackOff E"),
        ("ImagePullBackOff", unready(containerStatuses=waiting("ImagePullBackOff")), "imagePullBackOff E"),
        ("X", unready(containerStatuses=waiting("CreateContainerConfigError")), "x E"),
        ("OOMKilled", unready(containerStatuses=exited(137, "OOMKilled")), "oomKilled E"),
        ("Error", unready(containerStatuses=exited(1, "Error")), "error E"),
        ("Error", unready(phase="Failed"), "error E"),
        ("Evicted", having(phase="Failed", reason="Evicted"), "evicted E"),
        ("Unknown", having(phase="Unknown"), "unknown E"),
        ("Pending", having("PodScheduled False Unschedulable", phase="Pending"), "pending E"),
        ("SchedulingGated", having("PodScheduled False SchedulingGated"), "schedulingGated T"),
        ("Init:0/1", unready("Initialized False", phase="Pending"), "init:0/1 T"),
        (
            "Init:1/2",
            unready("Initialized False", initContainerStatuses=exited(0, "Completed")),
            "init:1/2 T",
        ),
        (
            "Init:CrashLoopBackOff",
            unready("Initialized False", initContainerStatuses=waiting("CrashLoopBackOff")),
            "init:CrashLoopBackOff E",
        ),
        ("Completed", unready(phase="Succeeded"), "completed"),
        ("Completed", unready(phase="Succeeded", initContainerStatuses=exited(137, "Error")), "completed"),
        ("Running", having(phase="Running", ephemeralContainerStatuses=exited(1, "Error")), "running"),
    ],
)
def test_pods(cell, pod, expected):
    assert brief(displayed("", "Pod", state_of("Pod", pod), ["web", "0/1", cell])) == expected


def test_only_a_pod_with_a_status_cell_is_renamed():
    state = State("running", False, False, ())
    assert displayed("", "Pod", state, []) == state
    assert displayed("", "Pod", state, ["web", "1/1", None]) == state
    assert displayed("metrics.test", "Pod", state, ["web", "1/1", "Other"]) == state
    assert displayed("", "Node", state, ["web", "1/1", "Other"]) == state


def test_a_failing_pod_says_why():
    def messages(**status):
        return state_of("Pod", having(condition("Ready False", "unready"), **status)).messages

    assert messages(containerStatuses=waiting("ErrImagePull", message="no such tag")) == (
        "unready",
        "no such tag",
    )
    assert messages(containerStatuses=exited(137, "OOMKilled"))[1:] == (
        "container app exited with code 137 (OOMKilled)",
    )
    assert messages(phase="Failed", message="low on disk") == ("unready", "low on disk")


DEADLINE = {"progressDeadlineSeconds": 600}
ROLLED_OUT = "Progressing True NewReplicaSetAvailable"
PARTITION = {"updateStrategy": {"rollingUpdate": {"partition": 1}}}
CRD = "apiextensions.k8s.io/CustomResourceDefinition"


@pytest.mark.parametrize(
    ("kind", "obj", "message"),
    [
        ("apps/Deployment", {}, "Replicas: 0/1"),
        ("apps/Deployment", rollout(updatedReplicas=2), "Updated: 2/3"),
        ("apps/Deployment", rollout(wanted=1), "Pending termination: 2"),
        ("apps/Deployment", rollout(availableReplicas=1), "Available: 1/3"),
        ("apps/Deployment", rollout(readyReplicas=1), "Ready: 1/3"),
        ("apps/Deployment", rollout("Available True", spec=DEADLINE), "ReplicaSet not Available"),
        ("apps/Deployment", rollout(ROLLED_OUT, spec=DEADLINE), "Deployment not Available"),
        ("apps/ReplicaSet", rollout(fullyLabeledReplicas=2), "Labelled: 2/3"),
        ("apps/StatefulSet", rollout(spec=PARTITION, updatedReplicas=1), "updated: 1/2"),
        ("apps/StatefulSet", rollout(currentReplicas=1), "current: 1/3"),
        ("apps/StatefulSet", rollout(updateRevision="b"), "Waiting for updated revision to match current"),
        ("apps/DaemonSet", {}, "DaemonSet status.observedGeneration not found"),
        ("apps/DaemonSet", daemons(currentNumberScheduled=2), "Current: 2/3"),
        ("batch/Job", {}, "Job not started"),
        (CRD, having("Established False Installing"), "Install in progress"),
        (
            CUSTOM,
            having(metadata={"generation": 2}, observedGeneration=1),
            "Widget generation is 2, but latest observed generation is 1",
        ),
    ],
)
def test_the_first_shortfall_is_the_message(kind, obj, message):
    assert state_of(kind, obj) == State("in-progress", False, True, (message,))


@pytest.mark.parametrize(
    ("kind", "obj", "message"),
    [
        ("apps/Deployment", rollout("Available True"), "Deployment is available. Replicas: 3"),
        ("apps/ReplicaSet", rollout(), "ReplicaSet is available. Replicas: 3"),
        ("apps/StatefulSet", rollout(spec=PARTITION), "Partition rollout complete. updated: 3"),
        ("apps/StatefulSet", rollout(), "All replicas scheduled as expected. Replicas: 3"),
        ("apps/DaemonSet", daemons(), "All replicas scheduled as expected. Replicas: 3"),
        ("batch/Job", having("Complete True", spec={"parallelism": 2}), "Job Completed. succeeded: 0/2"),
        ("batch/Job", having(startTime=THEN, active=1), "Job in progress. success:0, active: 1, failed: 0"),
        ("Secret", {"metadata": {"name": "only-metadata"}}, "Resource is always ready"),
        ("Service", {}, "Service is ready"),
        (CRD, having("Established True"), "CRD is established"),
        (CUSTOM, having("Ready True"), "Resource is Ready"),
        (CUSTOM, having(metadata={"generation": 2}), "Resource is current"),
    ],
)
def test_an_active_object_has_its_kinds_message(kind, obj, message):
    assert state_of(kind, obj) == State("active", False, False, (message,))


@pytest.mark.parametrize(
    "status", ["x", {"observedGeneration": "1"}, {"conditions": {}}, {"conditions": [{"status": True}]}]
)
def test_a_mistyped_status_is_active_without_a_message(status):
    assert state_of(CUSTOM, {"status": status}) == State("active", False, False, ())


def test_messages_are_trimmed_and_said_once():
    obj = having(condition("Built False", " no disk\n"), condition("Saved False", "no disk"), "Created False")
    assert state_of(CUSTOM, obj).messages == ("no disk",)


def test_only_ready_drops_a_step_count():
    assert state_of(CUSTOM, having(condition("Ready False", "1 of 2 completed"))).messages == ()
    assert state_of(CUSTOM, having(condition("Available False", "1 of 2 completed"))).messages != ()


@pytest.mark.parametrize(
    ("annotation", "expected"),
    [
        (json.dumps({"conditions": [condition("InitialRolesPopulated Unknown")]}), "activating T"),
        ("{", "active"),
        ("[" * 100_000, "active"),
    ],
    ids=["conditions", "malformed", "deep"],
)
def test_conditions_in_ranchers_annotation(annotation, expected):
    obj = having(phase="Active", metadata={"annotations": {"cattle.io/status": annotation}})
    assert brief(state_of("Namespace", obj)) == expected


def test_a_kind_can_be_given_states_of_its_own(monkeypatch):
    admitted = {"at": "status.ingress.conditions", "type": "Admitted"}
    rules = [
        {"if": {"condition": admitted | {"status": "True"}}},
        {
            "if": {"condition": admitted},
            "name": "rejected",
            "flag": "error",
            "message": "{spec.host}: {message}",
        },
    ]
    monkeypatch.setitem(data.load("state")["kinds"], "rules.test.door", {"states": rules})
    profile_of.cache_clear()

    def door(*statuses):
        ingress = [{"conditions": [condition(f"Admitted {status}", "taken")]} for status in statuses]
        return state_of("rules.test/Door", having("Ready False", spec={"host": "h"}, ingress=ingress))

    assert door("False", "True") == State("active", False, False, ())
    assert door("False") == State("rejected", True, False, ("h: taken",))
    assert brief(door()) == "unavailable T"


def annotated(kind, *conditions):
    group, _, kind = kind.rpartition("/")
    obj = {"apiVersion": f"{group}/v1", "kind": kind, **copy.deepcopy(having(*conditions))}
    annotate_conditions(group, kind, obj)
    return obj


@pytest.mark.parametrize(
    ("kind", "conditions", "flags"),
    [
        (
            CUSTOM,
            ["Built False", "Saved Unknown", "Odd False"],
            [(True, False), (False, True), (False, False)],
        ),
        (CUSTOM, ["Active False", "Ready True"], [(False, False), (False, False)]),
        (CUSTOM, [condition("Ready False", "why")], [(False, True)]),
        ("fleet.cattle.io/Bundle", [condition("Ready False", "why")], [(True, True)]),
        ("Pod", ["Initialized False"], [(False, True)]),
        ("Node", ["Ready False", "DiskPressure True"], [(True, False), (True, False)]),
    ],
)
def test_each_condition_gets_its_own_flags(kind, conditions, flags):
    entries = annotated(kind, *conditions)["status"]["conditions"]
    assert [(entry["error"], entry["transitioning"]) for entry in entries] == flags


@pytest.mark.parametrize(
    ("times", "shown"),
    [
        ({}, ""),
        ({"lastTransitionTime": THEN}, THEN),
        ({"lastTransitionTime": THEN, "lastUpdateTime": THEN}, THEN),
        ({"lastTransitionTime": THEN, "lastUpdateTime": LATER}, LATER),
    ],
)
def test_stripping_undoes_annotating(times, shown):
    original = condition("Ready False") | times
    obj = annotated(CUSTOM, original)
    assert obj["status"]["conditions"][0]["lastUpdateTime"] == shown
    strip_conditions(obj)
    assert obj["status"]["conditions"] == [original]


def test_a_deployment_keeps_its_update_time_though_the_client_sorts_keys():
    original = condition("Available True") | {"lastTransitionTime": THEN, "lastUpdateTime": THEN}
    obj = json.loads(json.dumps(annotated("apps/Deployment", original), sort_keys=True))
    strip_conditions(obj)
    assert obj["status"]["conditions"] == [original]


KINDS = [
    ("", "Pod"),
    ("", "Service"),
    ("apps", "DaemonSet"),
    ("apps", "Deployment"),
    ("apps", "StatefulSet"),
    ("batch", "Job"),
    ("x.cattle.io", "Widget"),
]
UNNAMED = having(
    condition("Ready True Why", "message") | {"lastTransitionTime": THEN, "lastUpdateTime": THEN},
    "Active False",
    metadata={"generation": 1, "annotations": {"cattle.io/status": "{}"}},
    spec={"replicas": 1, "type": "LoadBalancer", "clusterIP": "x", "active": None, **PARTITION},
    observedGeneration=1,
    phase="",
    message="",
    display={"state": "", "error": False, "transitioning": False, "message": ""},
    initContainerStatuses=waiting("ErrImagePull", message="message"),
    containerStatuses=exited(1, "Error"),
) | {"apiVersion": "v1", "kind": "Pod"}


def assert_survives(group, kind, obj):
    before = json.dumps(obj)
    state = summarize(group, kind, obj)
    assert json.dumps(obj) == before
    assert state.name
    assert {type(state.error), type(state.transitioning)} == {bool}
    assert all(isinstance(message, str) and message for message in state.messages)
    obj = json.loads(before)
    annotate_conditions(group, kind, obj)
    strip_conditions(obj)
    assert summarize(group, kind, obj) == state


def test_any_one_field_may_have_the_wrong_type():
    for obj in mistypings(UNNAMED):
        for group, kind in KINDS:
            assert_survives(group, kind, obj)


@quick
@given(st.sampled_from(KINDS), damaged(UNNAMED))
def test_arbitrary_json_has_a_state(group_and_kind, obj):
    assert_survives(*group_and_kind, obj)
