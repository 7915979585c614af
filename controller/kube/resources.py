"""Kinds of objects: their paths, and their names in messages."""

from dataclasses import dataclass
from urllib.parse import quote

from controller.kube.errors import BadName


def segment(text: str) -> str:
    """One quoted path segment. The server unquotes before it routes, so a slash cannot be made safe."""
    if text in ("", ".", "..") or "/" in text:
        raise BadName(f"{text!r} cannot be a name in Kubernetes")
    return quote(text, safe="")


def api_root(group: str, version: str) -> str:
    return f"/apis/{segment(group)}/{segment(version)}" if group else f"/api/{segment(version)}"


def qualified(name: str, group: str) -> str:
    """A kind or a resource as kubectl writes it: `jobs.batch`, or `pods`."""
    return f"{name}.{group}" if group else name


def scope_of(namespace: str | None) -> str:
    """Where a permission applies, in words."""
    return f"in namespace {namespace}" if namespace else "cluster-wide"


@dataclass(frozen=True, slots=True)
class Resource:
    group: str
    version: str
    plural: str
    kind: str
    namespaced: bool

    def __str__(self) -> str:
        return qualified(self.plural, self.group)

    def path(
        self, namespace: str | None = None, name: str | None = None, subresource: str | None = None
    ) -> str:
        """The path of a collection, or with `name` of one object. Cluster-scoped kinds ignore `namespace`."""
        path = api_root(self.group, self.version)
        if self.namespaced and (namespace is not None or name is not None):
            path += f"/namespaces/{segment(namespace or '')}"
        path += f"/{segment(self.plural)}"
        if name is not None or subresource is not None:
            path += f"/{segment(name or '')}"
        return path if subresource is None else f"{path}/{segment(subresource)}"


PODS = Resource("", "v1", "pods", "Pod", True)
NODES = Resource("", "v1", "nodes", "Node", False)
NAMESPACES = Resource("", "v1", "namespaces", "Namespace", False)
SERVICES = Resource("", "v1", "services", "Service", True)
CONFIGMAPS = Resource("", "v1", "configmaps", "ConfigMap", True)
EVENTS = Resource("", "v1", "events", "Event", True)
LEASES = Resource("coordination.k8s.io", "v1", "leases", "Lease", True)
JOBS = Resource("batch", "v1", "jobs", "Job", True)
_PRIORITY_CLASSES = Resource("scheduling.k8s.io", "v1", "priorityclasses", "PriorityClass", False)

WELL_KNOWN = {
    (resource.group, resource.kind): resource
    for resource in (PODS, NODES, NAMESPACES, SERVICES, CONFIGMAPS, EVENTS, LEASES, _PRIORITY_CLASSES)
}
