"""A cluster made of manifests, for decisions without a server."""

import math

import orjson

from policies.base.times import format_time
from policies.decision.decide import decide
from policies.decision.expressions import asked_by
from policies.formats.policy.load import load_policy
from policies.records.base import Kind
from policies.records.jobs import JOB_SOURCES
from policies.records.leases import LEASE, NODE_LEASE_NAMESPACE, Heartbeat, last_renewal
from policies.records.pod import PODS
from policies.store.cluster import Cluster
from policies.store.view import View
from tests.support import objects

NOW = 1_800_000_000.0
HOUR = 3600.0
DAY = 24 * HOUR


def policy(*rules, **keys):
    named = [{"name": f"rule-{number}"} | rule for number, rule in enumerate(rules)]
    document = {"apiVersion": "podsweep.io/v1", "kind": "CleanupPolicy", "rules": named, **keys}
    return load_policy(orjson.dumps(document), "policy")


def stored(manifest, created=NOW - 30 * DAY, **metadata):
    return objects.stored(manifest, created=created, **metadata)


def owner(api_version, kind, name="owner", **keys):
    return stored(objects.manifest(api_version, kind, name, "default", **keys))


REPLICA_SET = owner("apps/v1", "ReplicaSet", spec={"replicas": 1})


def pod(name="pod", *, created=NOW - 30 * DAY, **keys):
    keys = {"owner": REPLICA_SET, "ended": NOW - HOUR} | keys
    return stored(objects.pod(name, **keys), created)


def marked(manifest, since, rule="rule-0", *, by="podsweep", **annotations):
    extra = {f"podsweep.io/{key.replace('_', '-')}": format_time(at) for key, at in annotations.items()}
    metadata = manifest["metadata"]
    since = since if isinstance(since, str) else format_time(since)
    return manifest | {
        "metadata": metadata
        | {
            "labels": metadata.get("labels", {}) | {"podsweep.io/marked": by},
            "annotations": metadata.get("annotations", {})
            | {"podsweep.io/rule": rule, "podsweep.io/since": since, **extra},
        }
    }


def key_of(manifest):
    return f"{manifest['metadata'].get('namespace', '')}/{manifest['metadata']['name']}"


def _kind(manifest):
    return Kind.of(manifest["apiVersion"], manifest["kind"])


class World:
    """Holds all there is, so an owner that it lacks is gone."""

    def __init__(self, *manifests):
        self.cluster = Cluster()
        self.cluster.pods.doubt = None
        self.manifests = {}
        for manifest in manifests:
            self.put(manifest)

    def put(self, manifest):
        """Returns the topics that change, as `drop` does."""
        self.manifests[_kind(manifest), key_of(manifest)] = manifest
        return [topic for table in self._tables(manifest) for topic in self._store(table, manifest)]

    def drop(self, manifest):
        self.manifests.pop((_kind(manifest), key_of(manifest)), None)
        return [
            t for table in self._tables(manifest) for t in self.cluster.swap(table, key_of(manifest), None)
        ]

    def ask(self, question):
        """Calls `question(view)` until it lacks nothing. The last view is left in `self.view`."""
        while True:
            self.view = View(self.cluster)
            answer = question(self.view)
            if not (self.view.missing_sources or self.view.missing_owners or self.view.missing_lease):
                return answer
            if node := self.view.missing_lease:
                lease = self.manifests.get((LEASE, f"{NODE_LEASE_NAMESPACE}/{node}"))
                renewed = last_renewal(orjson.dumps(lease)) if lease else 0.0
                self.cluster.heartbeats[node] = Heartbeat(math.inf, renewed)
            for source in self.view.missing_sources:
                table = self.cluster.open(source)
                table.doubt = None
                for (kind, _), manifest in self.manifests.items():
                    if kind == source.kind:
                        self._store(table, manifest)
            for missing in self.view.missing_owners:
                missing.answered(self.cluster, None)

    def answer_for(self, policy):
        """Reads everything again that the policy has a new expression for."""
        for source in self.cluster.questions.add(asked_by(policy)) & self.cluster.tables.keys():
            for (kind, _), manifest in self.manifests.items():
                if kind == source.kind:
                    self._store(self.cluster.tables[source], manifest)

    def record(self, manifest):
        """Of a pod or a job."""
        source = next(each for each in (PODS, *JOB_SOURCES.values()) if each.kind == _kind(manifest))
        self.ask(lambda view: view.missing_sources.extend({source} - self.cluster.tables.keys()))
        return self.cluster.tables[source].records[key_of(manifest)]

    def decide(self, manifest, policy, now=NOW):
        self.answer_for(policy)
        if self.manifests.get((_kind(manifest), key_of(manifest))) is not manifest:
            self.put(manifest)
        return self.ask(lambda view: decide(self.cluster.pods.records[key_of(manifest)], view, policy, now))

    def _tables(self, manifest):
        return [table for source, table in self.cluster.tables.items() if source.kind == _kind(manifest)]

    def _store(self, table, manifest):
        return self.cluster.swap(
            table, key_of(manifest), self.cluster.questions.decode(table.source, orjson.dumps(manifest))
        )


def verdict(manifest, policy, *others, now=NOW):
    return World(REPLICA_SET, *others).decide(manifest, policy, now)
