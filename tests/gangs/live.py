"""The real command on one namespace of a real API server, and what it leaves there."""

from contextlib import contextmanager

import orjson

from tests.gangs.simulation import with_units
from tests.gangs.workloads import uids
from tests.support import objects
from tests.support.waiting import eventually

AFTER = 1.0
# Long enough for a wrong termination to have happened.
A_WHILE = 2.5


def gang_policy(body=None, rule=None, **keys):
    gang = {"kinds": ["grove"], "after": AFTER, "stableFor": 1} | (body or {})
    return {"rules": [{"name": "gangs", "gang": with_units(gang)} | (rule or {})]} | keys


class Live:
    def __init__(self, admin, audit, namespace, podsweep):
        self.admin, self.audit, self.namespace, self.podsweep = admin, audit, namespace, podsweep
        self.state_namespace = f"{namespace}-state"
        self.scope = ["-n", namespace, "--state-namespace", self.state_namespace]

    def start(self, policy=None, *args, **keys):
        return self.podsweep.start(policy or gang_policy(), *self.scope, *args, **keys).wait_ready()

    def config_maps(self):
        """The gang records."""
        path = self.admin.collection("v1", "ConfigMap", self.state_namespace)
        return self.admin.list(path, labelSelector="podsweep.io/gang")

    def units(self):
        records = [orjson.loads(each["data"]["gang"]) for each in self.config_maps()]
        return {name: life for record in records for name, life in record["units"].items()}

    def state(self, unit=""):
        return self.units().get(unit, {}).get("state", "Waiting")

    def reaches(self, state, unit=""):
        eventually(lambda: self.state(unit) == state)

    def pods(self):
        return uids(self.admin.pods(self.namespace))

    def deleted(self):
        """The UIDs that podsweep's requests to delete a pod named, other than dry runs."""
        writes = self.audit.writes(verb="delete", resource="pods", namespace=self.namespace)
        return {write.body["preconditions"]["uid"] for write in writes if "dryRun" not in write.body}

    def writes(self):
        """All but those to the state record."""
        ours = (w for w in self.audit.writes() if w.namespace in (self.namespace, self.state_namespace))
        return [write for write in ours if write.name != "podsweep-state"]

    def events(self, reason):
        events = self.admin.list(self.admin.collection("v1", "Event", self.namespace))
        return [event for event in events if event["reason"] == reason]


@contextmanager
def nodes_of_one_pod(admin, pool, count):
    """Gives the part of a pod's spec that keeps it to these nodes."""
    nodes = [objects.node(f"{pool}-{number}", labels={"pool": pool}) for number in range(count)]
    for node in nodes:
        node["status"]["allocatable"]["pods"] = "1"
    admin.create_all(nodes)
    try:
        yield {"nodeSelector": {"pool": pool}}
    finally:
        for node in nodes:
            admin.delete(node)


def cordon(admin, pods, closed=True):
    for pod in pods:
        admin.patch(f"/api/v1/nodes/{pod['spec']['nodeName']}", {"spec": {"unschedulable": closed}})


def kill(admin, pods):
    cordon(admin, pods)
    for pod in pods:
        admin.delete(pod)
