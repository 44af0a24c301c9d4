"""The usual fixtures, for this folder's own Drover. `kube` and `ns` are of its cluster `production`."""

import pytest

from tests.browser.harness import chromium, log_in, page, strict
from tests.dashboard.rig import running_fleet
from tests.dashboard.screen import Screen

__all__ = ["chromium", "page", "strict"]


@pytest.fixture(scope="session")
def fleet(tmp_path_factory):
    with running_fleet(tmp_path_factory.mktemp("fleet")) as running:
        yield running
    assert "Traceback" not in running.drover.log, running.drover.log


@pytest.fixture(scope="session")
def drover(fleet):
    return fleet.drover


@pytest.fixture(scope="session")
def api(fleet):
    return fleet.api


@pytest.fixture(scope="session")
def kube(fleet):
    return fleet.kube


@pytest.fixture
def ui(fleet, page, strict):
    """The admin's tab, with the preferences of a first visit."""
    fleet.api.delete("/v1/userpreferences/admin").raise_for_status()
    log_in(page, fleet.drover)
    return Screen(page, strict, fleet.drover, fleet.id)
