"""Beside Grove's real operator, which terminates gangs too.

PODSWEEP_GROVE_OPERATOR names the program, and PODSWEEP_GROVE_CRDS a folder that has its CRDs at any depth.
"""

import shutil
import time

import pytest
import yaml

from controller.sandbox.processes import free_port
from tests.gangs.live import Live, cordon, gang_policy, kill, nodes_of_one_pod
from tests.gangs.workloads import CLIQUE, GROVE, WORKLOAD_1, clique_set, is_marked, is_ready, ten_pods, uids
from tests.operators.environment import required
from tests.support import objects
from tests.support.audit import AuditLog
from tests.support.kubelet import Kubelet
from tests.support.plane import ControlPlane
from tests.support.waiting import eventually

CRDS = ("podcliquesets", "podcliques", "podcliquescalinggroups", "clustertopologybindings", "podgangs")


def grove_crds(folder):
    for name in CRDS:
        found = sorted(folder.rglob(f"*grove.io_{name}.yaml"))
        if not found:
            pytest.fail(f"PODSWEEP_GROVE_CRDS has no CRD for {name}", pytrace=False)
        yield yaml.load(found[0].read_bytes(), yaml.CSafeLoader)


def operator_config(plane):
    """Each listener would take every address by default. No webhook is registered with the API server."""
    certificates = plane.directory / "grove-certificates"
    certificates.mkdir()
    serving = plane.authority.issue("grove")
    shutil.copy(serving.certificate, certificates / "tls.crt")
    shutil.copy(serving.key, certificates / "tls.key")
    server = {
        name: {"bindAddress": "127.0.0.1", "port": free_port()}
        for name in ("webhooks", "healthProbes", "metrics")
    }
    server["webhooks"] |= {"serverCertDir": str(certificates), "certProvisionMode": "manual"}
    config = {
        "apiVersion": "operator.config.grove.io/v1alpha1",
        "kind": "OperatorConfiguration",
        "server": server,
        "leaderElection": {"enabled": False},
        "debugging": {"enableProfiling": False},
    }
    path = plane.directory / "grove.yaml"
    path.write_text(yaml.safe_dump(config))
    return path


@pytest.fixture(scope="module")
def plane():
    program = required("PODSWEEP_GROVE_OPERATOR", "the path of Grove's operator")
    crds = list(grove_crds(required("PODSWEEP_GROVE_CRDS", "a folder with Grove's CRDs")))
    with ControlPlane(audit=True) as plane:
        plane.admin.install_crds(crds)
        plane.scheduler()
        plane.controller_manager(["garbage-collector-controller", "serviceaccount-token-controller"])
        operator = plane.spawn(
            [program, f"--config={operator_config(plane)}"], {"KUBECONFIG": str(plane.kubeconfig("operator"))}
        )
        yield plane
        print(operator.output()[-5000:])


@pytest.fixture(scope="module")
def admin(plane):
    return plane.admin


class Beside(Live):
    """Ten pods on ten nodes, all of which the gang needs."""

    def begin(self, groves_delay, podsweeps_delay):
        template = ten_pods(WORKLOAD_1, **self.pod_spec) | {"terminationDelay": groves_delay}
        self.set = self.admin.create(clique_set(self.namespace, template))
        self.running = self.start(gang_policy({"after": podsweeps_delay}))
        self.all_ready()
        self.reaches("Armed")
        self.original_cliques = self.cliques()
        # Grove takes a clique that breaks within 5 s of its creation for one that was never scheduled.
        self.rests_for(7, ready=10)

    def all_ready(self):
        eventually(lambda: [is_ready(pod) for pod in self.admin.pods(self.namespace)] == [True] * 10, 120)

    def cliques(self):
        return uids(self.admin.list(self.admin.collection(GROVE, "PodClique", self.namespace)))

    def kill_one(self):
        original = self.pods()
        self.killed = self.admin.pods(self.namespace, labelSelector=f"{CLIQUE}=set-0-a")[:1]
        kill(self.admin, self.killed)
        eventually(lambda: not original & self.pods())

    def rests_for(self, seconds, ready=9):
        """Grove by itself sometimes recycles a gang twice, so this waits for a spell without any change."""
        first_seen = {}

        def rested():
            pods = self.admin.pods(self.namespace)
            since = first_seen.setdefault(frozenset(uids(pods)), time.monotonic())
            return time.monotonic() - since > seconds and (len(pods), sum(map(is_ready, pods))) == (10, ready)

        eventually(rested, 120)

    def recovers(self):
        cordon(self.admin, self.killed, closed=False)
        self.all_ready()
        self.reaches("Armed")
        eventually(lambda: not any(map(is_marked, self.admin.pods(self.namespace))))

    def terminations(self):
        return self.running.metric("podsweep_gang_terminations_total")


@pytest.fixture
def beside(plane, admin, ns, podsweep):
    admin.create(objects.namespace(f"{ns}-state"))
    beside = Beside(admin, AuditLog(plane), ns, podsweep)
    with nodes_of_one_pod(admin, ns, 10) as beside.pod_spec, Kubelet(admin, ns):
        yield beside
        admin.delete(beside.set)
        eventually(lambda: not beside.config_maps())


def test_cordon_and_kill_gives_one_termination_and_grove_replaces_the_pods(beside):
    beside.begin(groves_delay="4h", podsweeps_delay=2)
    beside.kill_one()
    beside.rests_for(10)
    assert (beside.terminations(), beside.state(), len(beside.deleted())) == (1, "Spent", 10)
    assert beside.cliques() == beside.original_cliques
    beside.recovers()


def test_podsweep_stands_down_when_grove_acts_first(beside):
    beside.begin(groves_delay="4s", podsweeps_delay=15)
    beside.kill_one()
    beside.rests_for(25)
    assert (beside.terminations(), beside.state(), beside.deleted()) == (0, "Spent", set())
    assert not beside.cliques() & beside.original_cliques
    beside.recovers()


def test_the_two_do_not_loop_when_podsweep_acts_first(beside):
    beside.begin(groves_delay="8s", podsweeps_delay=2)
    beside.kill_one()
    # Grove's own clock runs on, and it recycles the gang once too.
    eventually(lambda: not beside.cliques() & beside.original_cliques)
    beside.rests_for(25)
    assert (beside.terminations(), beside.state()) == (1, "Spent")
    beside.recovers()


def test_groves_rolling_update_terminates_nothing(beside, admin):
    beside.begin(groves_delay="4h", podsweeps_delay=0)
    original = beside.pods()
    template = admin.get(beside.set)["spec"]["template"]
    for clique in template["cliques"]:
        clique["spec"]["podSpec"]["containers"][0]["image"] = "registry.example/app:2"
    admin.patch(beside.set, {"spec": {"template": template}})
    eventually(lambda: not original & beside.pods(), 180)
    beside.all_ready()
    beside.reaches("Armed")
    assert (beside.terminations(), beside.deleted()) == (0, set())
