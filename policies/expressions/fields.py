"""The fields that an expression may read. `!has(...)` of a misspelled one would be true of every pod."""

from policies.base.text import quoted, suggestion
from policies.expressions.reach import Path

_TOP = ("apiVersion", "kind", "metadata", "spec", "status")
_METADATA = (
    *("name", "generateName", "namespace", "uid", "generation", "labels", "annotations", "ownerReferences"),
    *("finalizers", "creationTimestamp", "deletionTimestamp", "deletionGracePeriodSeconds"),
)
# What podsweep's own label changes. An answer that depended on it would flap.
CHANGING = ("resourceVersion", "managedFields")
# Other kinds and later versions have more, so only a slip of case or number can be told.
_OF_PODS = {
    "spec": (
        *("activeDeadlineSeconds", "affinity", "automountServiceAccountToken", "containers", "hostIPC"),
        *("ephemeralContainers", "hostNetwork", "hostPID", "hostname", "imagePullSecrets", "initContainers"),
        *("nodeName", "nodeSelector", "priority", "priorityClassName", "readinessGates", "resourceClaims"),
        *("resources", "restartPolicy", "runtimeClassName", "schedulerName", "schedulingGates", "subdomain"),
        *("securityContext", "serviceAccountName", "tolerations", "topologySpreadConstraints", "volumes"),
    ),
    "status": (
        *("conditions", "containerStatuses", "ephemeralContainerStatuses", "initContainerStatuses", "phase"),
        *("hostIP", "hostIPs", "podIP", "podIPs", "message", "nominatedNodeName", "qosClass", "reason"),
        "startTime",
    ),
}


def _stem(field: str) -> str:
    return field.lower().replace("_", "").rstrip("es")


def refuse_unknown_fields(paths: list[Path]) -> None:
    for top, field, *_ in ((*path, None, None) for path in paths):
        if top is not None and top not in _TOP:
            raise ValueError(f"reads {quoted(top)}, which `object` does not have; {suggestion(top, _TOP)}")
        if top is None or field is None:
            continue
        if top == "metadata" and field in CHANGING:
            raise ValueError(f"cannot read `{field}`, which podsweep's own label changes")
        alike = [each for each in _OF_PODS.get(top, ()) if _stem(each) == _stem(field)]
        if (known := _METADATA if top == "metadata" else alike) and field not in known:
            cause = f"reads {quoted(field)}, which `{top}` does not have"
            raise ValueError(f"{cause}; {suggestion(field, known)}")
