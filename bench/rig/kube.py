"""A cluster's admin, for arranging data and checking results without going through a gateway.

An object is addressed by itself: `get`, `patch` and `delete` take anything with an apiVersion, a kind
and a name, such as what `create` returned or what `objects.named` builds.
"""

import asyncio
import secrets
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import httpx

from bench.rig.objects import Object, named
from bench.rig.waiting import wait_for
from gateway.kube.kubeconfig import from_file

RBAC = "rbac.authorization.k8s.io"


class KubeError(Exception):
    """The API server refused a request."""

    def __init__(self, reply: httpx.Response) -> None:
        super().__init__(f"{reply.request.method} {reply.url.path}: {reply.status_code} {reply.text}")
        self.status = reply.status_code


def rule(verbs: str, resources: str, group: str = "", names: Sequence[str] = ()) -> Object:
    """An RBAC rule from space-separated words: `rule("get list", "pods services")`."""
    granted: Object = {"verbs": verbs.split(), "resources": resources.split(), "apiGroups": [group]}
    return granted | {"resourceNames": list(names)} if names else granted


def group(name: str) -> Object:
    return {"kind": "Group", "name": name}


def service_account(namespace: str, name: str) -> Object:
    return {"kind": "ServiceAccount", "namespace": namespace, "name": name}


@dataclass(frozen=True)
class _Resource:
    plural: str
    has_status: bool


@dataclass(frozen=True)
class Grant:
    """A role and its binding. As a context manager it is revoked on leaving."""

    kube: "Kube"
    role: Object
    binding: Object

    def revoke(self) -> None:
        self.kube.delete(self.binding)
        self.kube.delete(self.role)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.revoke()


class Kube:
    """A blocking client that threads may share. Helpers raise KubeError; `http` returns any reply."""

    def __init__(self, kubeconfig: Path) -> None:
        credentials = from_file(kubeconfig)
        login = asyncio.run(credentials.login())
        self.tls = login.tls
        self.http = httpx.Client(
            base_url=credentials.server, verify=login.tls, headers=login.headers, timeout=60, trust_env=False
        )
        self._resources: dict[tuple[str, str], _Resource] = {}

    def close(self) -> None:
        self.http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()

    def create(self, obj: Object) -> Object:
        """Create an object. A `status` that the API server would drop is written in a second step."""
        collection = self._collection(obj["apiVersion"], obj["kind"], obj["metadata"].get("namespace"))
        created = self._request("POST", collection, json=obj)
        if "status" in obj and self._resources[obj["apiVersion"], obj["kind"]].has_status:
            return self.patch(created, {"status": obj["status"]}, "status")
        return created

    def get(self, obj: Object) -> Object:
        return self._request("GET", self.path(obj))

    def exists(self, obj: Object) -> bool:
        reply = self.http.get(self.path(obj))
        if reply.is_error and reply.status_code != 404:
            raise KubeError(reply)
        return reply.is_success

    def patch(self, obj: Object, changes: Object, subresource: str | None = None) -> Object:
        """Apply a JSON merge patch."""
        path = f"{self.path(obj)}/{subresource}" if subresource else self.path(obj)
        headers = {"Content-Type": "application/merge-patch+json"}
        return self._request("PATCH", path, json=changes, headers=headers)

    def delete(self, obj: Object) -> None:
        """Delete with no grace period, since no kubelet is there to finish off a pod."""
        self._request("DELETE", self.path(obj), params={"gracePeriodSeconds": 0})

    def list(self, api_version: str, kind: str, namespace: str | None = None, **query: str) -> list[Object]:
        found = self._request("GET", self._collection(api_version, kind, namespace), params=query)
        return [{"apiVersion": api_version, "kind": kind} | item for item in found["items"]]

    def path(self, obj: Object) -> str:
        """The object's path on the API server."""
        metadata = obj["metadata"]
        collection = self._collection(obj["apiVersion"], obj["kind"], metadata.get("namespace"))
        return f"{collection}/{metadata['name']}"

    def namespace(self, name: str, labels: dict[str, str] | None = None) -> Object:
        """Create a namespace that accepts pods at once, whether or not controllers are running."""
        created = self.create(named("v1", "Namespace", name, labels=labels))
        try:
            self.create(named("v1", "ServiceAccount", "default", name))
        except KubeError as error:
            if error.status != 409:
                raise
        return created

    def grant(self, subject: str | Object, rules: Sequence[Object], namespace: str | None = None) -> Grant:
        """Give rules to a user's name, a `group` or a `service_account`, in one namespace or in all."""
        kind = "Role" if namespace else "ClusterRole"
        name = f"grant-{secrets.token_hex(5)}"
        role = named(f"{RBAC}/v1", kind, name, namespace) | {"rules": rules}
        binding = named(f"{RBAC}/v1", f"{kind}Binding", name, namespace) | {
            "roleRef": {"apiGroup": RBAC, "kind": kind, "name": name},
            "subjects": [{"kind": "User", "name": subject} if isinstance(subject, str) else subject],
        }
        return Grant(self, self.create(role), self.create(binding))

    def token(self, namespace: str, service_account: str) -> str:
        """A bearer token for an existing service account."""
        account = self.path(named("v1", "ServiceAccount", service_account, namespace))
        return str(self._request("POST", f"{account}/token", json={"spec": {}})["status"]["token"])

    def crd(
        self, group: str, kind: str, *, namespaced: bool = True, columns: Sequence[Object] = ()
    ) -> Object:
        """Define `kind` in `group`/v1, with any fields allowed, and wait until it is served.

        Its plural is the kind in lower case plus "s". `columns` are its additionalPrinterColumns.
        """
        plural = f"{kind.lower()}s"
        version = {
            "name": "v1",
            "served": True,
            "storage": True,
            "schema": {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}},
            "subresources": {"status": {}},
            "additionalPrinterColumns": columns,
        }
        spec = {
            "group": group,
            "scope": "Namespaced" if namespaced else "Cluster",
            "names": {"kind": kind, "plural": plural},
            "versions": [version],
        }
        definition = named("apiextensions.k8s.io/v1", "CustomResourceDefinition", f"{plural}.{group}")
        created = self.create(definition | {"spec": spec})
        self._resources.pop((f"{group}/v1", kind), None)
        wait_for(lambda: self.http.get(self._collection(f"{group}/v1", kind, None)).is_success, plural)
        return created

    def _collection(self, api_version: str, kind: str, namespace: str | None) -> str:
        root = f"/apis/{api_version}" if "/" in api_version else f"/api/{api_version}"
        if (api_version, kind) not in self._resources:
            found = wait_for(lambda: self._discover(root, kind), f"{root} to offer {kind}")
            self._resources[api_version, kind] = found
        plural = self._resources[api_version, kind].plural
        return f"{root}/namespaces/{namespace}/{plural}" if namespace else f"{root}/{plural}"

    def _discover(self, root: str, kind: str) -> _Resource | None:
        reply = self.http.get(root)
        offered = {each["name"]: each for each in reply.json()["resources"]} if reply.is_success else {}
        for name, resource in offered.items():
            if resource["kind"] == kind and "/" not in name:
                return _Resource(name, f"{name}/status" in offered)
        return None

    def _request(self, method: str, path: str, **options: Any) -> Object:
        reply = self.http.request(method, path, **options)
        if reply.is_error:
            raise KubeError(reply)
        answer: Object = reply.json()
        return answer
