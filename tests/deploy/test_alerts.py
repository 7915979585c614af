"""Each alert fires for its fault once that has lasted, and for nothing that only looks like it."""

import pytest
import yaml

from tests.deploy.chart import CHART
from tests.deploy.tools import ROOT, program, run

ALERTS = CHART / "files" / "alerts.yaml"
RULES = {rule["alert"]: rule for rule in yaml.safe_load(ALERTS.read_text())["groups"][0]["rules"]}


def series(name, values, instance="leader", job="podsweep", /, **labels):
    pairs = ",".join(f'{k}="{v}"' for k, v in ({"job": job, "instance": instance} | labels).items())
    return {f"{name}{{{pairs}}}": values if isinstance(values, str) else f"{values}+0x300"}


def held(reason, *where):
    return series("podsweep_pods_held", 3, *where, rule="a", reason=reason)


HEALTHY = (
    series("up", 1)
    | series("up", 0, "lost")
    | series("leader_election_master_status", 1)
    | series("leader_election_master_status", 0, "standby")
    | series("podsweep_policy_reload_success", 1)
    | series("podsweep_watches", 1, kind="Pod", state="fresh")
    | series("podsweep_watches", 1, kind="Workflow", state="absent")
    | series("podsweep_watches", 1, kind="Unknown", state="forbidden")
    | series("rest_client_requests_total", "0+100x300", code="200")
    | series("rest_client_requests_total", "0+100x300", code="404")
    | series("rest_client_requests_total", "0+1x300", code="500")
    | series("workqueue_depth", 10, name="pods-writes")
    | series("podsweep_gangs_stuck", 1, rule="a", reason="never-healthy")
    | series("podsweep_brake", 0, brake="outage")
    | series("podsweep_brake", 1, "standby", brake="widening")
    | series("podsweep_mode", 1, mode="dry-run")
    | series("podsweep_writes_total", "0+40x300", write="delete", result="ok")
    | series("podsweep_writes_total", "0+900x300", write="mark", result="ok")
    | held("owner-not-done")
    | held("unreadable", "standby")
    # Other controllers export some of the same names.
    | series("up", 0, "other", "other")
    | series("leader_election_master_status", 0, "other", "other")
    | series("rest_client_requests_total", "0+100x300", "other", "other", code="500")
)

# The minute by which it fires, its own labels, and the series that differ from health.
FAULTS = [
    ("PodsweepDown", 10, {}, series("up", 0)),
    ("PodsweepNoLeader", 5, {}, series("leader_election_master_status", 0)),
    ("PodsweepPolicyRefused", 2, {}, series("podsweep_policy_reload_success", 0, "standby")),
    ("PodsweepBrake", 2, {"brake": "outage"}, series("podsweep_brake", 1, brake="outage")),
    ("PodsweepPaused", 240, {}, series("podsweep_mode", 1, mode="paused")),
    ("PodsweepRemovalSpike", 2, {}, series("podsweep_writes_total", "0+900x300", write="evict", result="ok")),
    ("PodsweepCacheStale", 15, {"kind": "Job"}, series("podsweep_watches", 1, kind="Job", state="stale")),
    ("PodsweepNamespaceForbidden", 15, {}, series("podsweep_watches", 1, kind="Pod", state="forbidden")),
    ("PodsweepCannotRead", 15, {"rule": "a"}, held("unreadable")),
    ("PodsweepWritesRefused", 15, {"rule": "a"}, held("refused")),
    ("PodsweepArchiveFailing", 30, {"rule": "a"}, held("archive")),
    ("PodsweepApiErrors", 16, {}, series("rest_client_requests_total", "0+50x300", code="<error>")),
    ("PodsweepBacklog", 60, {}, series("workqueue_depth", 5000, name="pods-writes")),
    ("PodsweepEvictionsStuck", 60, {"rule": "a", "reason": "disruption-budget"}, held("disruption-budget")),
    (
        "PodsweepGangStuck",
        30,
        {"rule": "a", "reason": "strikes"},
        series("podsweep_gangs_stuck", 1, rule="a", reason="strikes"),
    ),
]


def firing(alert, labels):
    labels = RULES[alert]["labels"] | labels | {"alertname": alert, "alertstate": "firing"}
    text = ",".join(f'{key}="{value}"' for key, value in labels.items())
    return [{"labels": f"ALERTS{{{text}}}", "value": 1}]


def simulate(folder, inputs, expected):
    """`expected` gives all the alerts that fire at some minutes."""
    test = {
        "interval": "1m",
        "input_series": [{"series": name, "values": values} for name, values in inputs.items()],
        "promql_expr_test": [
            {"expr": 'ALERTS{alertstate="firing"}', "eval_time": f"{minute}m", "exp_samples": alerts}
            for minute, alerts in expected.items()
        ],
    }
    (folder / "test.yaml").write_text(yaml.safe_dump({"rule_files": [str(ALERTS)], "tests": [test]}))
    run(program("promtool"), "test", "rules", folder / "test.yaml")


def test_the_rules_are_valid_and_each_is_tested_and_documented():
    run(program("promtool"), "check", "rules", ALERTS)
    assert {fault[0] for fault in FAULTS} == RULES.keys()
    page = (ROOT / "docs" / "metrics.md").read_text()
    for name, rule in RULES.items():
        assert f"`{name}`" in page
        assert rule["annotations"]["action"] in page


def test_nothing_fires_in_health(tmp_path):
    simulate(tmp_path, HEALTHY, {90: []})


@pytest.mark.parametrize(("alert", "minute", "labels", "fault"), FAULTS, ids=[fault[0] for fault in FAULTS])
def test_a_lasting_fault_fires_its_alert_alone(tmp_path, alert, minute, labels, fault):
    simulate(tmp_path, HEALTHY | fault, {minute - 1: [], minute: firing(alert, labels | {"job": "podsweep"})})


def test_having_no_target_at_all_counts_as_down(tmp_path):
    simulate(tmp_path, series("up", 1, "other", "other"), {10: firing("PodsweepDown", {})})
