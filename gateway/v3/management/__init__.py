"""The management types at /v3. schemas/v3/management.yaml declares them."""

from gateway.v3.management.clusters import Clusters
from gateway.v3.management.preferences import Preferences
from gateway.v3.management.principals import Principals
from gateway.v3.management.roles import Roles
from gateway.v3.management.scoped import Projects, Scoped
from gateway.v3.management.settings import Settings
from gateway.v3.management.tokens import Tokens
from gateway.v3.management.users import Users
from gateway.v3.types import ApiType

# The class of each declared type that needs code of its own. Any other is a plain `Mapped`.
TYPES: dict[str, type[ApiType]] = {
    "cluster": Clusters,
    "clusterRoleTemplateBinding": Scoped,
    "globalRole": Roles,
    "preference": Preferences,
    "principal": Principals,
    "project": Projects,
    "projectRoleTemplateBinding": Scoped,
    "roleTemplate": Roles,
    "setting": Settings,
    "token": Tokens,
    "user": Users,
}
