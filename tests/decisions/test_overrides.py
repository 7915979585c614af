import pytest

from policies.base.causes import Cause
from policies.decision.needs import needs
from policies.spec.writes import UNMARK
from tests.decisions.world import DAY, HOUR, NOW, World, marked, owner, pod, policy, stored
from tests.support import objects

KEEP, TTL = "podsweep.io/keep", "podsweep.io/ttl"
ALL = ["pod", "owner", "namespace"]
FINISHED, ENDED = {"finished": {"after": "1d"}}, NOW - HOUR


def family(form="labels", **values):
    """The pod, its ReplicaSet, its Deployment and its namespace."""
    on = {name: {form: values.get(name)} for name in ("pod", "set", "deployment", "namespace")}
    deployment = owner("apps/v1", "Deployment", "web", **on["deployment"])
    replica_set = owner("apps/v1", "ReplicaSet", "web-1", owner=deployment, **on["set"])
    namespace = stored(objects.namespace("default", **on["namespace"]))
    return pod(phase="Failed", owner=replica_set, **on["pod"]), replica_set, deployment, namespace


def decided(members, places=ALL, rule=FINISHED, **keys):
    return World(*members).decide(members[0], policy(rule, overrides={"from": places, **keys}))


@pytest.mark.parametrize("form", ["labels", "annotations"])
@pytest.mark.parametrize(
    ("bearer", "place", "named"),
    [
        ("set", "owner", "its owner ReplicaSet/web-1"),
        ("deployment", "owner", "its owner Deployment/web"),
        ("namespace", "namespace", "its namespace default"),
    ],
)
def test_any_keep_holds_but_only_where_the_policy_looks(form, bearer, place, named):
    members = family(form, **{"pod": {KEEP: "false", TTL: "1s"}, bearer: {KEEP: "true"}})
    found = decided(members)
    assert (found.removal_time, found.reason) == (None, f"{named} has {KEEP}")
    assert decided(members, [each for each in ALL if each != place]).removal_time == ENDED + 1


@pytest.mark.parametrize(
    ("group", "kind"),
    [
        ("jobset.x-k8s.io", "JobSet"),
        ("trainer.kubeflow.org", "TrainJob"),
        ("leaderworkerset.x-k8s.io", "LeaderWorkerSet"),
        ("grove.io", "PodCliqueSet"),
        ("grove.io", "PodCliqueScalingGroup"),
    ],
)
def test_a_keep_holds_on_the_object_that_people_create(group, kind):
    top = owner(f"{group}/v1", kind, "top", labels={KEEP: "true"})
    between = owner("apps/v1", "ReplicaSet", owner=top)
    found = decided([pod(phase="Failed", owner=between), between, top], ["owner"])
    assert found.reason == f"its owner {kind}/top has {KEEP}"


def test_a_pods_own_keep_holds_whatever_the_policy_says():
    assert decided(family(pod={KEEP: "true"}), ["namespace"]).cause is Cause.UNTOUCHABLE


def test_a_namespaces_keep_holds_running_pods_and_takes_their_label_off():
    running, *others = family(namespace={KEEP: "true"})
    running = marked(running | {"status": objects.pod_status()}, NOW - HOUR)
    assert decided([running, *others], rule={"live": {"age": "1d"}}).write is UNMARK


@pytest.mark.parametrize("form", ["labels", "annotations"])
@pytest.mark.parametrize(
    ("ttls", "places", "hours"),
    [
        ({}, ALL, 24),
        ({"namespace": "4h"}, ALL, 4),
        ({"namespace": "4h", "deployment": "3h"}, ALL, 3),
        ({"namespace": "4h", "deployment": "3h", "set": "5h"}, ALL, 5),
        ({"namespace": "soon", "pod": "6h"}, ALL[::-1], 6),
        ({"namespace": "4h", "pod": "6h"}, ["namespace"], 4),
        ({"namespace": "4h", "set": "5h"}, ["pod"], 24),
        ({"namespace": "9d"}, ALL, 48),
        ({"pod": "9d"}, ["pod"], 48),
    ],
)
def test_the_nearest_ttl_counts_cut_to_the_most(form, ttls, places, hours):
    members = family(form, **{name: {TTL: ttl} for name, ttl in ttls.items()})
    assert decided(members, places, maxTTL="2d").due == ENDED + hours * HOUR


def test_of_a_label_and_an_annotation_the_longer_counts():
    for label, annotation in (("2h", "3d"), ("3d", "2h")):
        both = pod(phase="Failed", labels={TTL: label}, annotations={TTL: annotation})
        assert decided([both], ["pod"]).due == ENDED + 3 * DAY


def test_a_malformed_ttl_holds_and_names_its_bearer():
    found = decided(family(namespace={TTL: "7"}))
    assert (found.cause, found.removal_time) == (Cause.MALFORMED, None)
    assert "label of its namespace default is malformed" in found.reason


@pytest.mark.parametrize("place", [1, 2, 3])
def test_a_change_wakes_the_pod_if_it_is_to_keep_or_ttl(place):
    members = family()
    world, rules = World(*members), policy(FINISHED, overrides={"from": ALL})
    world.decide(members[0], rules)
    reads, bearer = set(world.view.reads), members[place]

    def wakes(**metadata):
        return not reads.isdisjoint(world.put(bearer | {"metadata": bearer["metadata"] | metadata}))

    assert not wakes(resourceVersion="999999")
    assert wakes(annotations={TTL: "2h"})
    assert world.decide(members[0], rules).due == ENDED + 2 * HOUR


def test_an_owner_that_cannot_be_read_holds_its_pods():
    members = family()
    world, rules = World(*members), policy(FINISHED, overrides={"from": ALL})
    world.decide(members[0], rules)
    [deployments] = (
        table for source, table in world.cluster.tables.items() if source.kind.name == "Deployment"
    )
    deployments.doubt = Cause.UNREADABLE, "forbidden"
    assert world.decide(members[0], rules).removal_time is None


def test_owners_in_a_circle_are_read_once():
    one = owner("apps/v1", "ReplicaSet", "one")
    other = owner("apps/v1", "Deployment", "other", owner=one)
    one["metadata"]["ownerReferences"] = [objects.owner_ref(other)]
    assert decided([pod(phase="Failed", owner=one), one, other], ["owner"]).due == ENDED + DAY


def test_all_that_is_read_is_declared_and_by_default_that_is_no_more():
    members = family(namespace={KEEP: "false"})
    for places, extra in ((["pod"], set()), (ALL, {"Namespace", "Deployment"})):
        world, rules = World(*members), policy(FINISHED, overrides={"from": places})
        world.decide(members[0], rules)
        read, declared = {s.kind for s in world.cluster.tables}, {n.kind for n in needs(rules, writes=False)}
        assert read <= declared
        assert {kind.name for kind in declared} & {"Namespace", "Deployment"} == extra
