"""Waits for a new right. The API server and Drover each judge by their own copy of RBAC, and either may be behind."""

from bench.rig.waiting import wait_for

_SHOWN_AS = {
    "list": ("collectionMethods", "GET"),
    "create": ("collectionMethods", "POST"),
    "patch": ("resourceMethods", "PATCH"),
}


def allowed(client, verb, type, namespace=""):
    """For someone who had the right nowhere before, since a schema does not say where it holds."""
    key, method = _SHOWN_AS[verb]

    def offered():
        reply = client.get(f"/v1/schemas/{type}")
        return reply.is_success and method in reply.json().get(key, ()) and reply.json()["attributes"]

    kind = wait_for(offered, f"Drover to allow {verb} on {type}")
    asked = {"verb": verb, "group": kind["group"], "resource": kind["resource"], "namespace": namespace}

    def reviewed():
        url = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews"
        reply = client.post(url, json={"spec": {"resourceAttributes": asked}})
        return reply.raise_for_status().json()["status"]["allowed"]

    wait_for(reviewed, f"the API server to allow {verb} on {type}")
