"""Permissions as RBAC objects."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from controller.install.permissions import Install, Permission, permissions
from policies.spec.needs import READ

_RBAC = "rbac.authorization.k8s.io"
_VERBS = ("get", "list", "watch", "create", "update", "patch", "delete")


def rules(granted: Iterable[Permission]) -> list[dict[str, list[str]]]:
    """One for each API group, object name and set of verbs."""
    verbs: dict[tuple[str, str, str], set[str]] = defaultdict(set)
    for permission in granted:
        verbs[permission.group, permission.name, permission.resource].add(permission.verb)
    resources: dict[tuple[str, str, tuple[str, ...]], list[str]] = defaultdict(list)
    for (group, name, resource), allowed in sorted(verbs.items()):
        resources[group, name, tuple(sorted(allowed, key=_VERBS.index))].append(resource)
    return [
        {"apiGroups": [group], "resources": listed}
        | ({"resourceNames": [name]} if name else {})
        | {"verbs": [*allowed]}
        for (group, name, allowed), listed in resources.items()
    ]


def _could_write_policy(permission: Permission, account_namespace: str) -> bool:
    beside_policy = (permission.resource, permission.namespace) == ("configmaps", account_namespace)
    return beside_policy and permission.verb not in READ


def roles(install: Install, account_namespace: str) -> Iterator[dict[str, object]]:
    """A role and its binding for each namespace and the cluster, for the install's ServiceAccount."""
    # The chart's own roles have other names, so that Helm does not delete these along with them.
    name = f"{install.name}-exact"
    granted = [each for each in permissions(install) if not _could_write_policy(each, account_namespace)]
    for namespace in sorted({permission.namespace for permission in granted}):
        kind = "Role" if namespace else "ClusterRole"
        metadata = {"name": name} | ({"namespace": namespace} if namespace else {})
        here = rules(permission for permission in granted if permission.namespace == namespace)
        yield {"apiVersion": f"{_RBAC}/v1", "kind": kind, "metadata": metadata, "rules": here}
        yield {
            "apiVersion": f"{_RBAC}/v1",
            "kind": f"{kind}Binding",
            "metadata": {**metadata},
            "roleRef": {"apiGroup": _RBAC, "kind": kind, "name": name},
            "subjects": [{"kind": "ServiceAccount", "name": install.name, "namespace": account_namespace}],
        }
