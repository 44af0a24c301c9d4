"""Seeded roles and bindings, drawn from few words so that rules often match and often just miss."""

from bench.rig.kube import RBAC, group, rule, service_account
from bench.rig.objects import named
from bench.rig.waiting import wait_for

NAMES = ("a", "b")
VERBS = ("get", "list", "watch", "create", "update", "patch", "delete", "deletecollection")


def allowed(kube, user, groups, verb, api_group, resource, namespace="", name=""):
    """The API server's own answer."""
    resource, _, subresource = resource.partition("/")
    asked = {"verb": verb, "group": api_group, "resource": resource, "subresource": subresource}
    spec = {
        "user": user,
        "groups": groups,
        "resourceAttributes": asked | {"namespace": namespace, "name": name},
    }
    reply = kube.http.post("/apis/authorization.k8s.io/v1/subjectaccessreviews", json={"spec": spec})
    return reply.raise_for_status().json()["status"]["allowed"]


class RandomRbac:
    """Binds only its own users, groups and accounts, so nobody else's rights change."""

    def __init__(self, kube, rng, prefix, namespaces, api_groups, resources):
        self.kube, self.rng, self.prefix, self.namespaces = kube, rng, prefix, namespaces
        self.api_groups, self.resources = api_groups, resources
        self.roles, self.bindings = [], []
        self.made = 0
        team, home = f"{prefix}-team", namespaces[0]
        # Each caller's name and groups. One user has a group's name, and one group a user's.
        self.callers = [
            (f"{prefix}-ann", []),
            (f"{prefix}-bob", [team]),
            (team, [f"{prefix}-ann"]),
            (f"system:serviceaccount:{home}:{prefix}", [f"{prefix}-robots"]),
        ]
        self.subjects = [
            {"kind": "User", "name": f"{prefix}-ann"},
            {"kind": "User", "name": f"{prefix}-bob"},
            group(team),
            group(f"{prefix}-ann"),
            group(f"{prefix}-robots"),
            service_account(home, prefix),
            service_account(namespaces[1], prefix),
        ]

    def some(self, words, most):
        return self.rng.sample(words, self.rng.randint(1, min(most, len(words))))

    def rules(self):
        drawn = []
        for _ in range(self.rng.randint(1, 3)):
            each = {
                "verbs": self.some([*VERBS, "get", "list", "*"], 4),
                "apiGroups": self.some([*self.api_groups, "", "*"], 2),
                "resources": self.some([*self.resources, "*"], 3),
            }
            if self.rng.random() < 0.4:
                each["resourceNames"] = self.some([*NAMES, *self.namespaces[:2], "", "*"], 3)
            drawn.append(each)
        return drawn

    def grow(self, roles, bindings):
        rng, kube = self.rng, self.kube
        for _ in range(roles):
            namespace = rng.choice([None, None, *self.namespaces])
            role = self._named("Role" if namespace else "ClusterRole", namespace)
            self.roles.append(kube.create(role | {"rules": self.rules()}))
        for _ in range(bindings):
            role = rng.choice(self.roles)
            home = role["metadata"].get("namespace")
            # Now and then a Role is named from a namespace where it does not exist.
            namespace = rng.choice([home] * 9 + self.namespaces if home else [None, *self.namespaces])
            subjects = self.some(self.subjects, 2)
            if namespace and rng.random() < 0.3:
                subjects.append({"kind": "ServiceAccount", "name": self.prefix})
            reference = {"apiGroup": RBAC, "kind": role["kind"], "name": role["metadata"]["name"]}
            binding = self._named("RoleBinding" if namespace else "ClusterRoleBinding", namespace)
            self.bindings.append(kube.create(binding | {"roleRef": reference, "subjects": subjects}))

    def shuffle(self):
        """Edit and delete some of what there is."""
        rng, kube = self.rng, self.kube
        for role in rng.sample(self.roles, 2):
            kube.patch(role, {"rules": self.rules()})
        kube.patch(rng.choice(self.bindings), {"subjects": self.some(self.subjects, 2)})
        for objects in self.roles, self.bindings, self.bindings:
            kube.delete(objects.pop(rng.randrange(len(objects))))

    def settle(self):
        """Wait until the API server's authorizer has seen everything so far.

        Each of the four kinds reaches it in order, so one more of each marks the place. Gives the user who
        may now list pods in the first namespace, and nodes.
        """
        self.made += 1
        marker, home = f"{self.prefix}-marker-{self.made}", self.namespaces[0]
        self.kube.grant(marker, [rule("list", "pods")], home)
        self.kube.grant(marker, [rule("list", "nodes")])
        for resource, namespace in ("pods", home), ("nodes", ""):
            asked = self.kube, marker, [], "list", "", resource, namespace
            wait_for(lambda: allowed(*asked), "the authorizer")  # noqa: B023
        return marker

    def _named(self, kind, namespace):
        self.made += 1
        return named(f"{RBAC}/v1", kind, f"{self.prefix}-{self.made}", namespace)
