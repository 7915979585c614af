"""A new rule kind or condition is one file, and one line with its import. All else follows from those."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from policies.base.times import format_time
from tests.decisions.world import NOW, owner, pod, stored
from tests.support import objects

ROOT = Path(__file__).parents[2]
KIND = """
from typing import Annotated

from policies.records.base import Kind
from policies.records.pod import Pod
from policies.spec.keys import Duration, Section, doc
from policies.spec.needs import FOLLOW, Need
from policies.spec.rule_kind import Pods, RuleKind, Traits
from policies.spec.verdict import Removal, Skip, Wait
from policies.spec.writes import DELETE


class Toy(RuleKind[Pod], Section, frozen=True, kw_only=True):
    traits = Traits(key="toy", doc="Deletes toys.", removal=DELETE, removes=Pods.LIVE)
    after: Annotated[Duration, doc("How long a toy lasts.")]

    def skips(self, record, now):
        return None if record.name.startswith("toy") else Skip("it is no toy")

    def answer(self, case):
        return Removal(DELETE, "it is a toy", Wait(self.after))

    def needs(self, rule, policy):
        return [Need(Kind("example.com", "ToyBox"), FOLLOW, "toys stay")]
"""
CONDITION = """
from policies.records.core import NAMESPACES
from policies.rules.conditions.base import Condition
from policies.spec.verdict import Skip


class Tier(Condition[str]):
    doc = "The namespace's tier."
    reads = (NAMESPACES,)

    def unmet(self, wanted, candidate):
        tier = candidate.view.get(NAMESPACES, "", candidate.pod.namespace).labels.get("tier")
        return None if tier == wanted else Skip(f"its tier is {tier}")

    def words(self, wanted, candidate):
        return [f"in tier {wanted}"]
"""
TOY = "{name: toys, toy: {after: 1h}}"
TIER = "{name: tiered, finished: {tier: test, after: 0s}}"


def add(root, file, text, registry, after, line, imported):
    (root / file).write_text(text)
    source = (root / registry).read_text()
    assert source.count(after) == 1
    source = source.replace(after, f"{after}{line}\n").replace("\nfrom ", f"\n{imported}\nfrom ", 1)
    (root / registry).write_text(source)


@pytest.fixture(scope="module")
def extended(tmp_path_factory):
    root = tmp_path_factory.mktemp("extended")
    for package in ("controller", "policies", "queues"):
        shutil.copytree(ROOT / package, root / package)
    rules = root / "policies/rules"
    add(
        rules,
        "toy.py",
        KIND,
        "registry.py",
        "    keep.Keep,\n",
        "    toy.Toy,",
        "from policies.rules import toy",
    )
    add(
        rules / "conditions",
        "tier.py",
        CONDITION,
        "table.py",
        "pod.NodeReady.key()] = None\n",
        "    tier: Annotated[str | None, Tier.key()] = None",
        "from policies.rules.conditions.tier import Tier",
    )
    dump = [
        stored(objects.namespace("default", labels={"tier": "test"})),
        owner("apps/v1", "ReplicaSet"),
        pod("toy-1"),
        pod("dead", phase="Failed"),
    ]
    (root / "dump.json").write_text(json.dumps(dump))

    def call(command, *args, rules=None):
        header = "apiVersion: podsweep.io/v1\nkind: CleanupPolicy\n"
        return subprocess.run(
            [sys.executable, "-m", "controller.cli.main", command, *args],
            input=f"{header}rules: [{rules}]",
            cwd=root,
            env=os.environ | {"PYTHONPATH": str(root)},
            capture_output=True,
            text=True,
        )

    return call


OFFLINE = ("--policy", "-", "-f", "dump.json", "--at", format_time(NOW))


@pytest.mark.parametrize(
    ("rules", "status", "said"),
    [
        (f"{TOY}, {TIER}", 0, "is valid: 2 rules"),
        ("{name: a, toy: {afterr: 1h}}", 2, "did you mean `after`"),
        ("{name: a, finished: {tier: , after: 1h}}", 2, "`tier` is empty"),
        ("{name: a, live: {tier: test}}", 2, "matches healthy pods"),
        (f"{TIER}, {TIER.replace('tiered', 'again')}", 2, "rule tiered comes first"),
        (f"{TIER}, {{name: all, finished: {{after: 1h}}}}", 0, "is valid"),
        (f"{TOY}, {TOY.replace('toys', 'again')}", 2, "rule toys comes first"),
    ],
)
def test_validate(extended, rules, status, said):
    result = extended("validate", "--strict", "-", rules=rules)
    assert (result.returncode, said in result.stdout + result.stderr) == (status, True), result.stderr


def test_schema(extended):
    def keys(schema):
        return schema["anyOf"][0]["properties"]

    rule = json.loads(extended("schema").stdout)["properties"]["rules"]["items"]["properties"]
    assert (rule["toy"]["description"], list(keys(rule["toy"]))) == ("Deletes toys.", ["after"])
    assert keys(rule["live"])["tier"]["description"] == "The namespace's tier."


def test_plan(extended):
    plan = json.loads(extended("plan", *OFFLINE, "-o", "json", rules=f"{TOY}, {TIER}").stdout)
    assert [(each["name"], each["action"], each["due"], each["reason"]) for each in plan["pods"]] == [
        ("dead", "delete", format_time(NOW - 3600), "Failed, in tier test"),
        ("toy-1", "delete", format_time(NOW + 3600), "it is a toy"),
    ]


def test_explain(extended):
    shown = extended("explain", "dead", *OFFLINE, rules=f"{TOY}, {TIER.replace('test', 'prod')}").stdout
    assert "skips  it is no toy" in shown
    assert "skips  its tier is test" in shown


@pytest.mark.parametrize(("rules", "gained"), [(TOY, "toyboxes"), (TIER, "namespaces")])
def test_rbac(extended, rules, gained):
    def granted(rules):
        roles = yaml.safe_load_all(extended("rbac", "--policy", "-", rules=rules).stdout)
        listed = (rule for role in roles for rule in role.get("rules", ()))
        return {
            (verb, resource) for rule in listed for verb in rule["verbs"] for resource in rule["resources"]
        }

    assert {("watch", gained), ("delete", "pods")} <= granted(rules)
    assert ("watch", gained) not in granted("{name: a, finished: {after: 1h}}")
