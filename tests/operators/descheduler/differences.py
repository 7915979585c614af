"""The differences that docs/descheduler.md lists, stated without podsweep's code.

Where it can be done, a difference is a change to descheduler's own input: another policy, or a twin of
the pod. descheduler's answer to that input is then exactly what podsweep must answer.
"""

from copy import deepcopy

from tests.descheduler.generator import BOOLEANS, ONE_NODE

# Each gain, with words that the conversion must print for it.
GAINS = {
    "finished pod with a priority": "priority no longer protects a finished pod",
    "finished pod under nodeFit": "`nodeFit` does not apply to finished pods",
    "one node": "a one-node cluster is cleaned too",
    "covered by a budget": "PodsWithoutPDB spares only",
}
_INDIRECT = {"Deployment", "CronJob"}
_UNKNOWN_OWNERS = ("ConfigMap", "Deployment")


def _evictors(profiles):
    return [profile.get("DefaultEvictor", {}) for profile in profiles]


def _wants_budget(evictor):
    extra = evictor.get("podProtections", {}).get("extraEnabled") or ()
    return evictor.get("ignorePodsWithoutPDB") or "PodsWithoutPDB" in extra


def _for_every_pod(profiles, keys):
    profiles = deepcopy(profiles)
    for evictor in filter(_wants_budget, _evictors(profiles)):
        if not evictor.pop("ignorePodsWithoutPDB", None):
            evictor["podProtections"]["extraEnabled"].remove("PodsWithoutPDB")
        selector = evictor.get("labelSelector", {})
        evictor["labelSelector"] = selector | {
            "matchLabels": selector.get("matchLabels", {}) | {"budget": "yes"}
        }
    if keys.get("nodeSelector") == ONE_NODE:
        keys = keys | {"nodeSelector": "zone in (c, spare)"}
    return profiles, keys


def for_live_pods(profiles, keys):
    """The policy under which descheduler treats live pods as podsweep should."""
    profiles, keys = _for_every_pod(profiles, keys)
    return [p for p in profiles if not p.get("DefaultEvictor", {}).get("nodeFit")], keys


def for_finished_pods(profiles, keys):
    profiles, keys = _for_every_pod(profiles, keys)
    for profile in profiles:
        evictor = profile.setdefault("DefaultEvictor", {})
        evictor["nodeFit"] = False
        protections = evictor.get("podProtections", {})
        if "defaultDisabled" in protections:
            protections["defaultDisabled"] = sorted(
                {*(protections["defaultDisabled"] or ()), "SystemCriticalPods"}
            )
        else:
            evictor[BOOLEANS["SystemCriticalPods"]] = True
    return profiles, keys


def gain(pod, profiles, keys):
    """Why a pod that descheduler spares goes under the two policies above."""
    evictors = _evictors(profiles)
    if keys.get("nodeSelector") == ONE_NODE:
        return "one node"
    if pod.finished and pod.pinned and any(evictor.get("nodeFit") for evictor in evictors):
        return "finished pod under nodeFit"
    if "budget" in pod.labels and any(map(_wants_budget, evictors)):
        return "covered by a budget"
    return "finished pod with a priority" if pod.finished and pod.priority else None


def always_stays(pod):
    if "podsweep.io/keep" in pod.labels:
        return "podsweep.io/keep"
    if pod.terminating or pod.annotations.get("kubernetes.io/config.source") == "file":
        return "static or terminating, though annotated"
    if pod.node == "silent":
        return "node that never reported"
    if pod.finished and (
        pod.tracked or pod.owner_kind in _UNKNOWN_OWNERS or "kubernetes_pod_operator" in pod.labels
    ):
        return "owner not done"
    return None


def may_stay(pod, siblings, profiles):
    """The differences that depend on which plugin picked the pod, which the audit log does not say."""
    counts = any(evictor.get("minReplicas", 0) > 1 for evictor in _evictors(profiles))
    if counts and pod.owner and (pod.second_owner or any(other.terminating for other in siblings)):
        return "minReplicas counted otherwise"
    for kinds in (profile.get("PodLifeTime", {}).get("ownerKinds", {}) for profile in profiles):
        if pod.owner_kind in _INDIRECT.intersection(kinds.get("include", ())):
            return "indirect owner kind"
        busy = pod.owner_kind in ("Job", *_UNKNOWN_OWNERS) or "kubernetes_pod_operator" in pod.labels
        if busy and not pod.finished and _INDIRECT.intersection(kinds.get("exclude", ())):
            return "indirect owner kind"
    return None


def may_wait(pod, profiles):
    """Whether a plugin without an age might have picked this pod while it is new."""
    return not pod.finished and any(
        args.get("conditions")
        or {"Pending", "ContainerCreating", "Running"}.intersection(args.get("states", ()))
        for args in (profile.get("PodLifeTime", {}) for profile in profiles)
        if "maxPodLifeTimeSeconds" not in args
    )


def loss(pod, by_the_reference):
    """Why a pod that descheduler removes stays, given that it has to."""
    if why := always_stays(pod):
        return why
    if pod.twin and by_the_reference:
        return (
            "evict annotation that is not true" if pod.doubtful_annotation else "init container that exited 0"
        )
    return None if pod.finished else "nodeFit is a dry run"
