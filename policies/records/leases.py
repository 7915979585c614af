"""A node's Lease, which its kubelet renews every 10 s. It is read singly, and only for a silent node."""

from typing import NamedTuple

import msgspec

from policies.base.times import Timestamp, seconds
from policies.records.base import Json, Kind, Wire

LEASE = Kind("coordination.k8s.io", "Lease")
NODE_LEASE_NAMESPACE = "kube-node-lease"


class Heartbeat(NamedTuple):
    asked: float  # when the server was asked
    renewed: float = 0.0  # 0 if the node has no Lease
    problem: str | None = None  # why it could not be read


class _Manager(Wire):
    time: Timestamp | None = None


class _Meta(Wire):
    creation_timestamp: Timestamp | None = None
    managed_fields: list[_Manager] | None = None


class _Spec(Wire):
    renew_time: Timestamp | None = None


class _Lease(Wire):
    metadata: _Meta
    spec: _Spec = msgspec.field(default_factory=_Spec)


def last_renewal(raw: Json) -> float:
    """`renewTime` is by the node's clock, which may be behind. The API server's own times count as well."""
    lease = msgspec.json.decode(raw, type=_Lease)
    meta = lease.metadata
    times = (lease.spec.renew_time, meta.creation_timestamp, *(m.time for m in meta.managed_fields or ()))
    return max(seconds(each) or 0.0 for each in times)
