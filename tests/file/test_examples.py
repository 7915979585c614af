"""Every policy in examples/ and in the manual is one that works."""

import re
import textwrap
from pathlib import Path
from typing import get_args

import jsonschema
import pytest
import yaml

from policies.formats.errors import PolicyError
from policies.formats.policy.dump import dump_policy
from policies.formats.policy.jsonschema import json_schema
from policies.formats.policy.lint import warnings
from policies.formats.policy.load import load_policy
from policies.formats.policy.recommended import RECOMMENDED_TEXT, recommended
from policies.rules.argo import Argo
from policies.rules.conditions.states import STATES
from policies.rules.kubeflow import Kubeflow
from policies.spec.policy import Protection

ROOT = Path(__file__).parents[2]
HEAD = "apiVersion: podsweep.io/v1\nkind: CleanupPolicy\n"
EXAMPLES = {
    path.name: text
    for path in sorted(ROOT.glob("examples/*.yaml"))
    if "kind: CleanupPolicy" in (text := path.read_text())
}
VALIDATOR = jsonschema.Draft7Validator(json_schema())


def documented():
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]:
        for index, block in enumerate(re.findall(r"```ya?ml\n(.*?)```", page.read_text(), re.DOTALL)):
            text = textwrap.dedent(block)
            if re.match(r"(#.*\n)*(rules|owners|limits):", text):
                text = HEAD + text + ("" if re.search("^rules:", text, re.MULTILINE) else "rules: []\n")
            if "kind: CleanupPolicy" in text:
                yield pytest.param(text, id=f"{page.name}-{index}")


def test_the_recommended_policy_is_the_example():
    assert EXAMPLES["recommended.yaml"] == RECOMMENDED_TEXT
    argo, kubeflow, replaced, jobs = recommended().rules
    assert (argo.body, kubeflow.body) == (Argo(), Kubeflow())
    assert (replaced.body.after, replaced.notice) == (86400, 3600)
    assert (jobs.body.phases, jobs.body.after) == (("Succeeded",), 7 * 86400)
    assert jobs.protect == ("activeOwner",)


@pytest.mark.parametrize("name", EXAMPLES)
def test_an_example_loads_without_a_warning(name):
    assert warnings(load_policy(EXAMPLES[name].encode(), name)) == []
    VALIDATOR.validate(yaml.safe_load(EXAMPLES[name]))


@pytest.mark.parametrize("text", list(documented()))
def test_a_documented_policy_loads_and_dumps_back(text):
    policy = load_policy(text.encode(), "page")
    assert load_policy(dump_policy(policy).encode(), "dump") == policy
    VALIDATOR.validate(yaml.safe_load(dump_policy(policy)))


@pytest.mark.parametrize(
    ("keys", "valid"),
    [
        ("keep: ", True),
        ("finished: {after: 90s}, keep: null, selector: null", True),
        ("live: {conditions: [{status: True, for: 1h30m}]}, namespaces: {include: [no, 2024]}", True),
        ("finished: {after: 0}, notice: '0'", True),
        ("finished: {after: 7}", False),
        ("finished: {after: '7'}", False),
        ("finished: {after: 0.5}", False),
        ("finished: {}", False),
        ("finished: {after: soon}", False),
        ("finished: {after: -1}", False),
        ("finished: {after: 1h, reasons: []}", False),
        ("live: {states: [Crashing]}", False),
        ("argo: {}, keep: {}", False),
        ("notice: 1h", False),
        ("argo: {}, selector: {app: web}", False),
        ("argo: {}, namespaces: {include: null}", False),
    ],
)
def test_the_json_schema_agrees_with_the_loader(keys, valid):
    text = f"{HEAD}rules: [{{name: a, {keys}}}]"
    try:
        loads = bool(load_policy(text.encode(), "p"))
    except PolicyError:
        loads = False
    assert (loads, VALIDATOR.is_valid(yaml.safe_load(text))) == (valid, valid)


def keys_of(schema):
    if isinstance(schema, dict) and schema.get("additionalProperties") is False:
        yield from schema["properties"].items()
    for inner in schema.values() if isinstance(schema, dict) else schema if isinstance(schema, list) else ():
        yield from keys_of(inner)


def test_every_key_is_described_in_the_schema_and_the_reference():
    jsonschema.Draft7Validator.check_schema(json_schema())
    keys, page = dict(keys_of(json_schema())), (ROOT / "docs/policy.md").read_text()
    assert keys["stableFor"]["default"] == "1m"
    assert [key for key, schema in keys.items() if not schema["description"]] == []
    assert [word for word in (*keys, *STATES, *get_args(Protection)) if f"`{word}`" not in page] == []
