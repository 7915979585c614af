"""Fixtures for every test. Under pytest-xdist each worker has its own control plane."""

import os
import secrets
import signal
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from tests.support import objects, waiting
from tests.support.audit import AuditLog
from tests.support.command import Podsweep
from tests.support.crds import standard_crds
from tests.support.plane import ControlPlane
from tests.support.proxy import Proxy

settings.register_profile(
    "podsweep", derandomize=True, database=None, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("podsweep")

# A shell's background job ignores Ctrl-C, and the commands under test would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def plane():
    real = os.environ.get("PODSWEEP_TEST_CRDS")
    with ControlPlane(audit=True) as plane:
        plane.admin.install_crds(standard_crds(Path(real) if real else None))
        yield plane


@pytest.fixture(scope="session")
def admin(plane):
    return plane.admin


@pytest.fixture(scope="session")
def audit(plane):
    return AuditLog(plane)


@pytest.fixture
def ns(admin):
    """The name of a fresh namespace."""
    name = f"test-{secrets.token_hex(4)}"
    admin.create(objects.namespace(name))
    yield name
    admin.clear_pods(name)


@pytest.fixture(scope="session")
def eventually():
    return waiting.eventually


@pytest.fixture
def podsweep(plane, tmp_path):
    plane.admin.delete("/api/v1/namespaces/default/configmaps/podsweep-state")  # of an earlier test
    with Podsweep(plane, tmp_path) as command:
        yield command


@pytest.fixture
def proxy(plane):
    with Proxy(plane) as proxy:
        yield proxy
