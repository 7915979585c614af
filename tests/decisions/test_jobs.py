"""`jobs`, and `failJob`."""

import math

import pytest

from policies.base.causes import Cause
from policies.decision.decide import decide
from policies.formats.errors import PolicyError
from policies.formats.policy.lint import warnings
from policies.records.jobs import JOB_SOURCES
from policies.spec.verdict import Action
from policies.spec.writes import DELETE, FAIL_JOB, MARK, UNMARK
from policies.store.cluster import Outage
from tests.decisions.world import DAY, HOUR, NOW, World, marked, owner, pod, policy, stored
from tests.support import jobs, objects

KINDS = [source.kind.name for source in JOB_SOURCES.values()]
OLD = {"name": "old", "jobs": {"kinds": KINDS, "after": "1h"}}
KEEP = {"podsweep.io/keep": "true"}
ENDED = NOW - 2 * HOUR


def job(name="job", created=NOW - DAY, **keys):
    return stored(jobs.job(name, **{"ended": ENDED} | keys), created)


def workflow(**keys):
    return stored(objects.workflow("flow", **{"phase": "Succeeded", "ended": ENDED} | keys))


def training(*conditions, version="v1", kind="PyTorchJob"):
    status = {"conditions": [objects.condition(each, True, objects.timestamp(ENDED)) for each in conditions]}
    return owner(f"kubeflow.org/{version}", kind, status=status)


def judge(manifest, *others, rules=(OLD,), **keys):
    world, loaded = World(manifest, *others), policy(*rules, **keys)
    world.answer_for(loaded)
    record = world.record(manifest)
    return world.ask(lambda view: decide(record, view, loaded, NOW))


@pytest.mark.parametrize(
    ("manifest", "outcome"),
    [
        (job(), "succeeded"),
        (job(outcome="Failed"), "failed"),
        (job(outcome=None), None),
        (job(outcome=None, status={"conditions": [{"type": "FailureTarget", "status": "True"}]}), None),
        (workflow(), "succeeded"),
        (workflow(phase="Error"), "failed"),
        (workflow(phase="Running"), None),
        (workflow(labels={"workflows.argoproj.io/completed": "false"}), None),
        (training("Succeeded"), "succeeded"),
        (training("Failed"), "failed"),
        (training("Running"), None),
        (training("Failed", version="v2beta1", kind="MPIJob"), None),
    ],
)
def test_a_finished_job_is_due_from_its_end_under_the_rule_for_its_outcome(manifest, outcome):
    rules = [{"name": each, "jobs": OLD["jobs"] | {"outcome": each}} for each in ("succeeded", "failed")]
    found = judge(manifest, rules=rules)
    assert (found.rule, found.removal_time) == (outcome, outcome and ENDED + HOUR)


def test_it_is_labelled_before_it_is_deleted_and_loses_the_label_without_its_rule():
    with_label = marked(job(), NOW - 5, "old")
    assert [judge(job()).write, judge(with_label).write, judge(with_label, rules=()).write] == [
        MARK,
        DELETE,
        UNMARK,
    ]


def test_only_jobs_are_taken_by_default():
    assert judge(workflow(), rules=[{"jobs": {"after": 0}}]).cause is Cause.UNCLAIMED


@pytest.mark.parametrize(
    ("manifest", "cause"),
    [
        (job(owner=owner("jobset.x-k8s.io/v1alpha2", "JobSet")), Cause.OWNED),
        (job(owner=owner("argoproj.io/v1alpha1", "CronWorkflow")), Cause.OWNED),
        (job(owner=objects.owner_ref(owner("v1", "ConfigMap"), controller=False)), Cause.OWNED),
        (job(finalizers=["example.com/report"]), Cause.OWNER_NOT_DONE),
        (workflow(finalizers=["workflows.argoproj.io/artifact-gc"]), Cause.OWNER_NOT_DONE),
        (
            workflow(labels={"workflows.argoproj.io/workflow-archiving-status": "Pending"}),
            Cause.OWNER_NOT_DONE,
        ),
        (workflow(labels={"workflows.argoproj.io/workflow-archiving-status": "Archived"}), None),
        (job(labels=KEEP), Cause.UNTOUCHABLE),
        (job(annotations={"podsweep.io/ttl": "soon"}), Cause.MALFORMED),
    ],
)
def test_a_job_that_something_still_needs_stays(manifest, cause):
    assert judge(manifest).cause is cause


@pytest.mark.parametrize(
    "metadata",
    [
        {"annotations": {"argocd.argoproj.io/tracking-id": "app:batch/Job:default/job"}},
        {"labels": {"app.kubernetes.io/instance": "app"}},
        {"labels": {"kustomize.toolkit.fluxcd.io/name": "app"}},
        {"labels": {"app.kubernetes.io/managed-by": "Helm"}},
        {"annotations": {"meta.helm.sh/release-name": "app"}},
    ],
)
def test_a_managed_job_stays_unless_a_cron_job_made_it(metadata):
    assert judge(job(**metadata)).cause is Cause.PROTECTED
    assert judge(job(**metadata), rules=[OLD | {"unprotect": ["managed"]}]).write is MARK
    cron = owner("batch/v1", "CronJob")
    assert judge(job(owner=cron, **metadata), cron).write is MARK


@pytest.mark.parametrize(
    ("last_run", "active", "goes"), [(0, False, True), (0, True, False), (-60, False, False)]
)
@pytest.mark.parametrize("argo", [False, True])
def test_a_run_stays_until_its_schedule_has_stored_its_start_and_its_end(last_run, active, goes, argo):
    at = int(NOW - DAY) // 60 * 60
    cron = owner("argoproj.io/v1alpha1", "CronWorkflow") if argo else owner("batch/v1", "CronJob")
    if argo:
        run = stored(objects.workflow(f"owner-{at}", phase="Failed", ended=ENDED, owner=cron), at)
    else:
        run = job(f"owner-{at // 60}", owner=cron)
    cron["status"] = {
        "lastScheduledTime" if argo else "lastScheduleTime": objects.timestamp(at + last_run),
        "active": [{"uid": run["metadata"]["uid"]}] * active,
    }
    assert (judge(run, cron).write is MARK) == goes


SELECTED = {"selector": {"matchLabels": {"a": "b"}}}


@pytest.mark.parametrize(
    ("keys", "rule", "why"),
    [
        ({"phase": "Running"}, None, "has not finished"),
        ({"annotations": KEEP}, None, "podsweep.io/keep"),
        ({"labels": {"a": "b"}}, SELECTED | {"keep": {}}, "a `keep` rule"),
        ({}, {"finished": {"after": 0, "keepLast": 1}}, "keepLast"),
        ({}, {"finished": {"after": 0}, "priorityThreshold": 0}, "protected by"),
        ({"finalizers": ["batch.kubernetes.io/job-tracking"]}, None, "finalizer"),
        ({"labels": {"kubernetes_pod_operator": "True"}}, None, "already_checked"),
        ({"labels": {"podsweep.io/marked": "other"}}, None, "'other'"),
    ],
)
def test_a_job_stays_while_one_of_its_pods_does(keys, rule, why):
    whole = marked(job(), NOW - 5, "old")
    pods = pod("a", phase="Succeeded", owner=whole), pod("b", owner=whole, **{"phase": "Failed"} | keys)
    found = judge(whole, *pods, rules=[OLD, *filter(None, [rule])])
    assert (found.cause, found.write, why in found.reason) == (Cause.ITS_PODS, UNMARK, True), found.reason


def test_a_job_is_due_no_sooner_than_its_pods_under_their_own_rule():
    whole = job()
    found = judge(
        whole, pod(phase="Failed", owner=whole, ended=ENDED), rules=[OLD, {"finished": {"after": "7d"}}]
    )
    assert found.due == ENDED + 7 * DAY


def test_a_job_waits_for_the_ttl_of_a_pod_that_no_rule_claims():
    whole = job()
    own = pod(phase="Failed", owner=whole, ended=ENDED, annotations={"podsweep.io/ttl": "7d"})
    assert judge(whole, own).due == ENDED + 7 * DAY


@pytest.mark.parametrize(("places", "cause"), [(["pod"], None), (["pod", "owner"], Cause.UNTOUCHABLE)])
def test_a_cron_jobs_keep_holds_its_runs_where_overrides_looks_at_owners(places, cause):
    cron = owner("batch/v1", "CronJob", labels=KEEP)
    assert judge(job(owner=cron), cron, overrides={"from": places}).cause is cause


@pytest.mark.parametrize(
    ("keys", "goes"), [({}, True), ({"labels": KEEP}, False), ({"phase": "Running"}, False)]
)
def test_the_pods_of_a_launcher_job_count_as_the_training_jobs_own(keys, goes):
    whole = training("Succeeded", kind="MPIJob")
    launcher = job("launcher", owner=whole)
    found = judge(whole, launcher, pod(owner=launcher, **{"phase": "Succeeded"} | keys))
    assert (found.write is MARK) == goes


@pytest.mark.parametrize(
    ("keys", "going"),
    [
        ({"keepLast": 2}, ["run-0"]),
        ({"keepAtMost": 1, "after": "7d"}, ["run-0", "run-1"]),
        ({"keepLast": 1, "groupBy": ["parity"]}, ["run-0"]),
    ],
)
def test_retention_counts_by_cron_job_or_by_label(keys, going):
    cron = owner("batch/v1", "CronJob")
    runs = [job(f"run-{n}", NOW - DAY + n, owner=cron, labels={"parity": str(n % 2)}) for n in range(3)]
    found = [judge(run, cron, *runs, rules=[{"jobs": {"after": 0} | keys}]).removal_time for run in runs]
    assert [f"run-{n}" for n, due in enumerate(found) if due and due <= NOW] == going


# failJob

STUCK = {"live": {"states": ["ImagePullBackOff"], "after": "1h", "failJob": True}}


def stuck(name, whole, since=NOW - 2 * HOUR, **keys):
    return marked(pod(name, phase="Pending", waiting="ImagePullBackOff", owner=whole, **keys), since)


def writes(whole, *pods, rule=STUCK, outage=0.0):
    world = World(whole, *pods)
    world.cluster.outage = Outage(outage)
    return [world.decide(each, policy(rule)).write is FAIL_JOB for each in pods]


def test_one_write_fails_a_job_whose_unfinished_pods_are_all_due():
    whole, scratch = job(outcome=None), {"volumes": [{"name": "tmp", "emptyDir": {}}]}
    pods = stuck("a", whole, spec=scratch), stuck("b", whole), pod("0", phase="Succeeded", owner=whole)
    assert writes(whole, *pods) == [True, False, False]
    assert writes(whole, *pods, outage=math.inf) == [False] * 3


@pytest.mark.parametrize("name", ["a", "z"])
@pytest.mark.parametrize(
    "other",
    [
        lambda name, whole: pod(name, owner=whole),
        lambda name, whole: stuck(name, whole, NOW - 60),
        lambda name, whole: stuck(name, whole, labels=KEEP),
        lambda name, whole: stored(pod(name, owner=whole), deletionTimestamp=objects.timestamp(NOW)),
    ],
    ids=["at work", "not due", "kept", "terminating"],
)
def test_a_job_with_one_pod_that_is_not_due_is_left_alone(name, other):
    whole = job(outcome=None)
    assert writes(whole, stuck("m", whole), other(name, whole)) == [False, False]


@pytest.mark.parametrize(
    "keys",
    [
        {"outcome": "Failed"},
        {"labels": KEEP},
        {"spec": {"suspend": True}},
        {"spec": {"managedBy": "kueue.x-k8s.io/multikueue"}},
        {"spec": {"activeDeadlineSeconds": 1}},
        {"status": {"active": 2}},
        {"status": {"conditions": [{"type": "SuccessCriteriaMet", "status": "True"}]}},
    ],
    ids=str,
)
def test_a_job_that_a_deadline_would_not_help_or_that_is_kept_is_not_failed(keys):
    whole = job(**{"outcome": None} | keys)
    assert writes(whole, stuck("a", whole)) == [False]


def test_other_pods_are_left_to_later_rules():
    web = owner("apps/v1", "ReplicaSet")
    rules = policy(STUCK, {"live": {"states": ["ImagePullBackOff"]}})
    waiting = pod(phase="Pending", waiting="ImagePullBackOff", owner=web)
    assert (World(web).decide(waiting, rules).action, warnings(rules)) == (Action.EVICT, [])


@pytest.mark.parametrize(
    ("rule", "problem"),
    [
        ({"jobs": {}}, "after"),
        ({"jobs": {"after": 0, "kinds": []}}, "empty"),
        ({"jobs": {"after": 0, "kinds": ["Deployment"]}}, "Deployment"),
        ({"jobs": {"after": 0}, "protect": ["pvc"]}, "about pods"),
        ({"jobs": {"after": 0}, "nodeSelector": {"matchLabels": {"a": "b"}}}, "about pods"),
        ({"live": STUCK["live"] | {"gracePeriod": "5s"}}, "failJob"),
    ],
)
def test_a_key_that_would_not_do_what_it_says_is_refused(rule, problem):
    with pytest.raises(PolicyError, match=problem):
        policy(rule)


def test_a_jobs_rule_that_selects_the_owners_of_pods_is_warned_of():
    assert warnings(policy(OLD | {"ownerKinds": {"include": ["CronJob"]}})) == []
    assert "selects by the job's owner" in warnings(policy(OLD | {"ownerKinds": {"include": ["Job"]}}))[0]
