"""The metrics of a real run, as promtool, Prometheus and the dashboard see them."""

import itertools
import json
import math
import re
from contextlib import closing
from http.client import HTTPConnection
from urllib.parse import urlencode

from prometheus_client.parser import text_string_to_metric_families

from controller.sandbox.processes import free_port
from controller.telemetry.metrics import MOST_NAMESPACES, OTHER_NAMESPACES, Metrics
from tests.deploy.chart import CHART, one, policy_text, render
from tests.deploy.every_rule import KEPT, READ_BATCHES, break_gang, every_rule, populate
from tests.deploy.test_alerts import RULES
from tests.deploy.tools import ROOT, program, run
from tests.gangs.workloads import READY, UNSCHEDULED
from tests.run.scene import EAGER
from tests.support.waiting import eventually

DASHBOARD = json.loads((CHART / "files" / "dashboard.json").read_text())
PANELS = {panel["title"]: panel for panel in DASHBOARD["panels"] if panel["type"] != "row"}
VARIABLES = {"$job": "podsweep", "$__rate_interval": "10m", "$__interval": "10m", "$__range": "1h"}


class Prometheus:
    def __init__(self, plane, folder, replicas):
        self._port = free_port()
        targets = [{"targets": [f"127.0.0.1:{replica.port}" for replica in replicas]}]
        job = {"job_name": "podsweep", "scrape_interval": "500ms", "static_configs": targets}
        (folder / "prometheus.yaml").write_text(json.dumps({"scrape_configs": [job]}))
        self.process = plane.spawn(
            [
                program("prometheus"),
                f"--config.file={folder / 'prometheus.yaml'}",
                f"--storage.tsdb.path={folder / 'data'}",
                f"--web.listen-address=127.0.0.1:{self._port}",
            ]
        )
        eventually(lambda: "ready to receive web requests" in self.process.output())

    def values(self, query, namespace=".*"):
        for variable, value in (VARIABLES | {"$namespace": namespace}).items():
            query = query.replace(variable, value)
        with closing(HTTPConnection("127.0.0.1", self._port, timeout=30)) as connection:
            connection.request("GET", f"/api/v1/query?{urlencode({'query': query})}")
            answer = json.load(connection.getresponse())
        assert answer["status"] == "success", answer
        values = (float(sample["value"][1]) for sample in answer["data"]["result"])
        return [value for value in values if not math.isnan(value)]

    def shown(self, title, namespace=".*"):
        return self.values(PANELS[title]["targets"][0]["expr"], namespace)


def series_in(text):
    families = text_string_to_metric_families(text)
    return {(s.name, *sorted(s.labels.items())) for family in families for s in family.samples}


def test_every_dashboard_query_has_data_and_two_replicas_count_as_one(plane, release, scene, tmp_path):
    policy = every_rule(scene.ns)
    release.install(enforce=True, policy=policy, rbac={"extraRules": [READ_BATCHES]})
    leader = release.start()
    eventually(lambda: leader.metric("leader_election_master_status"))
    standby = release.start()
    # Before the first scrape, so that these counters are never seen to rise.
    populate(scene)
    scene.wait_for(*KEPT)
    prometheus = Prometheus(plane, tmp_path, [leader, standby])
    with prometheus.process:
        eventually(lambda: prometheus.values("sum(up)") == [2])
        eventually(lambda: prometheus.shown("Removed") == [6])
        assert prometheus.shown("Removed", f"({scene.ns}|other)") == [6]
        assert prometheus.shown("Removed", "other") == []
        gang = break_gang(scene, leader, "label")
        for index, state in enumerate((READY, READY, UNSCHEDULED)):
            gang.add(index, state)
        scene.admin.patch(release.policy_path, {"data": {"policy.yaml": f"{policy}# edited\n"}})
        # Only a pause leaves a pod due for long.
        scene.admin.patch(release.policy_path, {"metadata": {"annotations": {"podsweep.io/paused": "true"}}})
        eventually(lambda: prometheus.shown("Mode") == [1])
        scene.pod("overdue")

        for panel in PANELS.values():
            for target in panel["targets"]:
                print(panel["title"])
                eventually(lambda target=target: prometheus.values(target["expr"]))
        eventually(lambda: prometheus.values('sum(podsweep_pods{state="labelled"})') == [2])
        for title, expected in {"Labelled": 1, "Due": 1, "Gangs by state": 1, "Reloads": 2}.items():
            eventually(lambda t=title, e=expected: prometheus.shown(t) == [e])
        assert prometheus.values("count(podsweep_policy_info{job='podsweep'})") == [2]

    text = leader.get("/metrics")[1]
    run(program("promtool"), "check", "metrics", stdin=text)
    by_namespace = set(re.findall(r'^(\w+){.*\bnamespace="', text, re.MULTILINE))
    queries = " ".join(target["expr"] for panel in PANELS.values() for target in panel["targets"])
    for name, matchers in re.findall(r"(\w+){(.*?)}", queries):
        assert ('namespace=~"$namespace"' in matchers) == (name in by_namespace), name
    exported = set(re.findall(r"^# TYPE (\w+)", text, re.MULTILINE))
    page = (ROOT / "docs" / "metrics.md").read_text()
    assert [name for name in exported if f"`{name}`" not in page and not name.startswith("process_")] == []
    alerted = {name for rule in RULES.values() for name in re.findall(r"(\w+){", rule["expr"])}
    assert alerted - exported == {"up"}


def test_pods_that_come_and_go_leave_no_series_behind(release, scene):
    release.install(enforce=True, namespaces=[scene.ns], policy=policy_text(EAGER))
    running, seen = release.start(), []
    for batch in range(3):
        owners = ({"name": f"churn-{batch}-{n}", "uid": f"churn-{batch}-{n}"} for n in range(40))
        scene.admin.create_all(
            scene.manifest(owner["name"], owner=scene.replica_set | owner, node=owner["name"])
            for owner in owners
        )
        scene.wait_for()
        eventually(lambda: not running.metric("podsweep_cached_objects", kind="Pod"))
        text = running.get("/metrics")[1]
        assert "churn" not in text
        # A request's method and status come from a short list, but not in a fixed order.
        seen.append({each for each in series_in(text) if not each[0].startswith("rest_client")})
    assert seen[0] == seen[-1]


def test_namespaces_that_come_and_go_end_up_in_one_series():
    removed = Metrics().counter("podsweep_pods_removed", "Pods removed.", "rule", "action", "namespace")
    for number in (*range(MOST_NAMESPACES + 100), 0):
        removed.labels("rule", "delete", f"build-{number}").inc()
    (family,) = removed.collect()
    counts = {sample.labels["namespace"]: sample.value for sample in family.samples}
    assert (len(counts), counts["build-0"], counts[OTHER_NAMESPACES]) == (MOST_NAMESPACES + 1, 2, 100)


def test_panels_fill_their_rows_without_overlap_and_have_units_and_descriptions():
    cells = [
        cell
        for place in (panel["gridPos"] for panel in DASHBOARD["panels"])
        for cell in itertools.product(
            range(place["y"], place["y"] + place["h"]), range(place["x"], place["x"] + place["w"])
        )
    ]
    assert sorted(cells) == list(itertools.product(range(len(cells) // 24), range(24)))
    assert all(p["description"] and p["fieldConfig"]["defaults"]["unit"] for p in PANELS.values())


def test_the_chart_ships_the_dashboard_unchanged():
    config_map = one(render(dashboard={"enabled": True}), "ConfigMap", "-dashboard")
    assert json.loads(config_map["data"]["podsweep.json"]) == DASHBOARD
