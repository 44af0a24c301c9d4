"""One real control plane and one Drover, over TLS, serve most tests. Each test works in names of its own."""

import os
import secrets

import pytest
from hypothesis import settings

from bench.rig.kube import Kube
from gateway.embedded import layout
from gateway.embedded.plane import ControlPlane
from tests.checked import checked_drover
from tests.people import make_person

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

# A control plane chooses its ports some seconds before it takes them, so each worker chooses among its own.
if worker := os.environ.get("PYTEST_XDIST_WORKER"):
    first, step = int(worker.removeprefix("gw")), int(os.environ["PYTEST_XDIST_WORKER_COUNT"])
    layout.PORT_RANGE = layout.PORT_RANGE[first::step]


@pytest.fixture(scope="session")
def plane(tmp_path_factory):
    with ControlPlane(tmp_path_factory.mktemp("plane")) as running:
        yield running


@pytest.fixture(scope="session")
def kube(plane):
    """The cluster's admin, going straight to the API server."""
    with Kube(plane.kubeconfig) as client:
        yield client


@pytest.fixture(scope="module")
def bare_plane(tmp_path_factory):
    """A control plane without controllers, which one module has to itself and may break."""
    with ControlPlane(tmp_path_factory.mktemp("bare"), controllers=False) as running:
        yield running


@pytest.fixture(scope="module")
def bare_kube(bare_plane):
    with Kube(bare_plane.kubeconfig) as client:
        yield client


@pytest.fixture(scope="session")
def drover(plane, tmp_path_factory):
    with checked_drover(plane.kubeconfig, tmp_path_factory.mktemp("drover"), tls=True) as server:
        yield server


@pytest.fixture(scope="session")
def api(drover):
    """Drover's admin."""
    with drover.client() as client:
        yield client


@pytest.fixture(scope="session")
def unique():
    """Makes a name that no other test uses."""
    return lambda prefix="t": f"{prefix}-{secrets.token_hex(4)}"


@pytest.fixture
def ns(kube, unique):
    """A new namespace's name."""
    return kube.namespace(unique("ns"))["metadata"]["name"]


@pytest.fixture
def user(unique):
    """The name of a Kubernetes user who has no rights yet."""
    return unique("user")


@pytest.fixture
def as_user(drover, user):
    with drover.client(user) as client:
        yield client


@pytest.fixture
def person(drover, api, unique):
    """Makes one of Drover's own users with some global roles, logged in."""
    made = []

    def make(*global_roles):
        made.append(make_person(drover, api, unique("person"), *global_roles))
        return made[-1]

    yield make
    for each in made:
        each.http.close()
