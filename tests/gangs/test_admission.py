"""A termination is all or nothing also where admission has a say."""

from contextlib import contextmanager

import pytest

from policies.decision.termination import CONFIRMED_FOR, Denial
from tests.gangs.live import gang_policy
from tests.gangs.simulation import AFTER
from tests.gangs.test_machine import LONG, half_terminated, healthy
from tests.gangs.test_running import TERMINATIONS, breached, make_ready, nothing_goes
from tests.gangs.workloads import UNSCHEDULED, WORKLOAD_2, name_of, ten_pods, uids
from tests.support import objects
from tests.support.admin import ApiError
from tests.support.waiting import eventually


@contextmanager
def undeletable(admin, pod):
    group, name = "admissionregistration.k8s.io/v1", pod["metadata"]["namespace"]
    deletes = {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["DELETE"], "resources": ["pods"]}
    check = {"expression": f"oldObject.metadata.uid != '{pod['metadata']['uid']}'", "message": "precious"}
    specs = {
        "ValidatingAdmissionPolicy": {
            "matchConstraints": {"resourceRules": [deletes]},
            "validations": [check],
        },
        "ValidatingAdmissionPolicyBinding": {"policyName": name, "validationActions": ["Deny"]},
    }
    made = [admin.create(objects.manifest(group, kind, name, spec=spec)) for kind, spec in specs.items()]

    def denied():
        try:
            admin.send("DELETE", f"{admin.path(pod)}?dryRun=All")
        except ApiError as error:
            return "precious" in str(error)
        return False

    try:
        eventually(denied)
        yield
    finally:
        for each in made:
            admin.delete(each)
        eventually(lambda: not denied())


def test_one_denied_delete_holds_the_whole_gang_until_it_is_allowed(live, admin):
    grove, running = breached(live)
    members, precious = live.pods(), grove.pods()[-1]
    with undeletable(admin, precious):
        running.set_policy(gang_policy(limits={"evictions": {"total": 1}, "window": "1h"}))
        eventually(lambda: live.events("GangBroken"))
        nothing_goes(live)
        (event,) = live.events("GangBroken")
        assert f"pod {name_of(precious)} holds the whole gang" in event["message"]
        assert "precious" in event["message"]
        assert (live.pods(), live.deleted(), live.events("GangTerminated")) == (members, set(), [])
        assert (live.state(), live.units()[""].get("strikes")) == ("Breached", None)
        assert running.metric("podsweep_gangs_stuck", reason="denied") == 1
        tried = [write.name for write in live.writes() if write.verb == "delete"]
        assert len(tried) - tried.count(name_of(precious)) == 9
    eventually(lambda: not live.pods())
    assert running.metric(TERMINATIONS) == 1


def test_a_single_run_fails_on_a_denied_delete(live, admin, podsweep):
    grove, running = breached(live)
    running.stop()
    policy = podsweep.policy_file(gang_policy({"after": 0}))
    with undeletable(admin, grove.pods()[-1]):
        result = podsweep.call("run", "--once", "--policy", policy, *live.scope)
    assert (result.returncode, "precious" in result.stderr, len(live.pods())) == (1, True, 10)


def test_a_gang_stays_stuck_through_a_flicker_of_health(live, admin):
    grove, running = breached(live)
    with undeletable(admin, grove.pods()[-1]):
        running.set_policy(gang_policy({"stableFor": "1h"}))
        eventually(lambda: live.events("GangBroken"))
        make_ready(admin, grove.pods("a"))
        eventually(lambda: "healed" in live.units()[""])
        assert running.metric("podsweep_gangs_stuck", reason="denied") == 1


def test_a_denied_part_holds_no_other():
    template = ten_pods(WORKLOAD_2)
    template["podCliqueScalingGroups"][0]["replicas"] = 3
    sim, grove = healthy(template=template)
    sim.denials = {"set-0-x-0": Denial("", "no", sim.now + LONG)}
    grove.replace(grove.pods("x-0-c") + grove.pods("x-1-c"))
    other = uids(grove.pods("x-1"))
    assert (uids(sim.run(AFTER).deleted), sim.report("set-0-x-0").stuck) == (other, "denied")


@pytest.mark.parametrize(("waited", "deleted"), [(99, 4), (100, 10)])
def test_a_denial_that_begins_during_a_termination_holds_the_rest(waited, deleted):
    sim, grove = half_terminated()
    grove.fill(UNSCHEDULED)
    sim.run(CONFIRMED_FOR).restart()
    sim.denials = {"": Denial("", "no", sim.now + 100)}
    assert (len(sim.run(waited).deleted), sim.report().stuck == "denied") == (deleted, deleted == 4)
