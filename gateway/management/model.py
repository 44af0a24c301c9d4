"""The stored form of each management kind. A field that is not declared here is never stored."""

import math
import time

from msgspec import Struct, field

from gateway.access.rights import Rule
from gateway.times import parse_time

# A quota or default limit: Rancher's name of a resource, to a quantity.
Limits = dict[str, str]

# Annotations of a user who comes from an identity provider. No caller can write these, nor the label.
CONFIRMED_UNTIL = "drover.cattle.io/confirmed-until"
LOGIN_NAME = "drover.cattle.io/login-name"
# Labels what exists because of a flag, with that flag's name.
FROM_FLAG = "drover.cattle.io/from-flag"


class Part(Struct, rename="camel", kw_only=True):
    pass


class Metadata(Part):
    name: str = ""
    namespace: str = ""
    uid: str = ""
    resource_version: str = ""
    creation_timestamp: str = ""
    deletion_timestamp: str = ""
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}
    finalizers: list[str] = []


class Record(Part):
    metadata: Metadata

    @property
    def name(self) -> str:
        return self.metadata.name


class User(Record):
    username: str = ""
    display_name: str = ""
    description: str = ""
    enabled: bool = True
    must_change_password: bool = False
    principal_ids: list[str] = []
    # The groups that an identity provider last reported.
    group_principal_ids: list[str] = []
    # Has no password and logs in nowhere: it only holds tokens.
    service_user: bool = False

    @property
    def active(self) -> bool:
        # The name becomes the Kubernetes user, so it may never be one that Kubernetes gives a meaning.
        return self.enabled and not self.metadata.deletion_timestamp and ":" not in self.name

    @property
    def login_name(self) -> str:
        return self.username or self.metadata.annotations.get(LOGIN_NAME, self.display_name)

    @property
    def confirmed_until(self) -> float:
        """When the identity provider's last word for them runs out. For a local user, never."""
        until = self.metadata.annotations.get(CONFIRMED_UNTIL)
        return math.inf if until is None else parse_time(until) or 0

    @property
    def lapsed(self) -> bool:
        return time.time() >= self.confirmed_until


class Token(Record):
    user_id: str = ""
    auth_provider: str = "local"
    description: str = ""
    ttl: int = 0
    expires_at: str = ""
    last_used_at: str = ""
    enabled: bool = True
    # False for a login session.
    is_derived: bool = False
    # The only cluster that it works for, if it is limited to one.
    cluster_name: str = ""

    @property
    def expired(self) -> bool:
        return time.time() >= ((parse_time(self.expires_at) or 0) if self.expires_at else math.inf)


class PolicyRule(Struct, rename="camel", kw_only=True, frozen=True, omit_defaults=True):
    verbs: tuple[str, ...] = ()
    api_groups: tuple[str, ...] = ()
    resources: tuple[str, ...] = ()
    resource_names: tuple[str, ...] = ()
    non_resource_urls: tuple[str, ...] = field(default=(), name="nonResourceURLs")

    @property
    def on_resources(self) -> Rule:
        return Rule(self.verbs, self.api_groups, self.resources, self.resource_names)


class Role(Record):
    display_name: str = ""
    description: str = ""
    builtin: bool = False
    rules: list[PolicyRule] = []


class GlobalRole(Role):
    new_user_default: bool = False
    # Role templates that the holder has in every managed cluster but the local one.
    inherited_cluster_roles: list[str] = []
    namespaced_rules: dict[str, list[PolicyRule]] = {}


class RoleTemplate(Role):
    context: str = ""
    role_template_names: list[str] = []
    # Stands for the ClusterRole of the same name that each cluster already has.
    external: bool = False
    hidden: bool = False
    locked: bool = False
    cluster_creator_default: bool = False
    project_creator_default: bool = False


class Binding(Record):
    user_name: str = ""
    user_principal_name: str = ""
    group_principal_name: str = ""

    @property
    def subject(self) -> str:
        """A user's id or a group's principal id. Only the second holds a colon."""
        return self.user_name or self.group_principal_name


class GlobalRoleBinding(Binding):
    global_role_name: str = ""


class ClusterRoleTemplateBinding(Binding):
    role_template_name: str = ""
    cluster_name: str = ""


class ProjectRoleTemplateBinding(Binding):
    role_template_name: str = ""
    # <cluster>:<project>
    project_name: str = ""


class ClusterSpec(Part):
    display_name: str = ""
    description: str = ""
    internal: bool = False


class ClusterStatus(Part):
    # The Secret that holds its kubeconfig.
    credential_secret: str = ""
    # Its Default and System projects have been made.
    projects_seeded: bool = False


class Cluster(Record):
    spec: ClusterSpec = field(default_factory=ClusterSpec)
    status: ClusterStatus = field(default_factory=ClusterStatus)


class Quota(Part, omit_defaults=True):
    limit: Limits = {}
    used_limit: Limits = {}


class ProjectSpec(Part, omit_defaults=True):
    cluster_name: str = ""
    display_name: str = ""
    description: str = ""
    resource_quota: Quota = field(default_factory=Quota)
    namespace_default_resource_quota: Quota = field(default_factory=Quota)
    container_default_resource_limit: Limits = {}


class ProjectStatus(Part):
    backing_namespace: str = ""


class Project(Record):
    spec: ProjectSpec = field(default_factory=ProjectSpec)
    status: ProjectStatus = field(default_factory=ProjectStatus)

    @property
    def id(self) -> str:
        return f"{self.metadata.namespace}:{self.name}"


def backing_namespace(project_id: str) -> str:
    """Where a project's members and secrets are kept, in the local cluster."""
    return project_id.replace(":", "-")


class Setting(Record):
    # Equal to `default` unless customized, so that every reader sees the value in force.
    value: str = ""
    default: str = ""
    customized: bool = False
    source: str = "default"


class FeatureSpec(Part):
    value: bool | None = None


class FeatureStatus(Part):
    default: bool = False
    dynamic: bool = True
    description: str = ""
    locked_value: bool | None = None


class Feature(Record):
    spec: FeatureSpec = field(default_factory=FeatureSpec)
    status: FeatureStatus = field(default_factory=FeatureStatus)


class Preference(Record):
    data: dict[str, str] = {}
