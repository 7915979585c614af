import json
import os
from pathlib import Path
from textwrap import indent

import pytest
import yaml

from policies.formats.descheduler.convert import convert, load_any
from policies.formats.errors import PolicyError
from policies.formats.policy.load import load_policy
from policies.formats.policy.recommended import RECOMMENDED_TEXT, recommended
from tests.descheduler.samples import PLAIN, converted, noted


def under(head, text):
    last = head.splitlines()[-1]
    return f"{head}\n{indent(text, ' ' * (len(last) - len(last.lstrip()) + 2))}"


VALUES = "kind: Deployment\n" + under("deschedulerPolicy:", PLAIN.split("\n", 2)[2])
CONFIGMAP = under("apiVersion: v1\nkind: ConfigMap\ndata:\n  policy.yaml: |", PLAIN)
APPLICATION = "apiVersion: argoproj.io/v1alpha1\nkind: Application\nspec:\n  source:\n    helm:\n      "
RELEASE = "apiVersion: helm.toolkit.fluxcd.io/v2\nkind: HelmRelease\nspec:\n  "
WRAPPED = {
    "plain": PLAIN,
    "configmap": CONFIGMAP,
    "configmap with another key": CONFIGMAP.replace("policy.yaml", "cleanup.yml"),
    "several documents": f"kind: Namespace\n---\n{CONFIGMAP}---\n",
    "list": under("kind: List\nitems:\n-", CONFIGMAP),
    "values": VALUES,
    "umbrella values": under("vpa: {}\nvpa: {}\ndescheduler:", VALUES),
    "values in a configmap": under("kind: ConfigMap\ndata:\n  values.yaml: |", VALUES),
    "flux": under(f"{RELEASE}values:", VALUES),
    "argo cd": under(f"{APPLICATION}valuesObject:", VALUES),
    "argo cd with a string": under(f"{APPLICATION}values: |", VALUES),
    "argo cd with sources": under(
        "kind: Application\nspec:\n  sources:\n  - helm:\n      values: |-", VALUES
    ),
    "k3s": under("kind: HelmChart\nspec:\n  valuesContent: |-", VALUES),
}
AS_SAVED = {
    "json": json.dumps(yaml.safe_load(CONFIGMAP)).encode(),
    "quoted values": f"{APPLICATION}values: {json.dumps(VALUES)}".encode(),
    "windows": ("\ufeff" + CONFIGMAP).replace("\n", "\r\n").encode(),
    "utf-16": VALUES.encode("utf-16"),
    "with older copies": (
        under(f"{CONFIGMAP}metadata:\n  annotations:\n    last-applied: |", PLAIN) + under("status:", VALUES)
    ).encode(),
} | {name: text.encode() for name, text in WRAPPED.items()}


@pytest.mark.parametrize("name", AS_SAVED)
def test_a_wrapper_changes_nothing(name):
    expected = converted(PLAIN)
    assert expected.policy.rules[0].body.reasons == ("Evicted",)
    assert convert(AS_SAVED[name], "file") == expected
    assert load_any(AS_SAVED[name], "file") == (expected.policy, expected.notes)


@pytest.mark.parametrize("name", WRAPPED)
def test_an_error_has_its_line_in_the_outer_file(name):
    text = WRAPPED[name].replace("reasons", "raisons")
    line = text[: text.index("raisons")].count("\n") + 1
    with pytest.raises(PolicyError, match=rf"^file:{line}: unknown key 'raisons'.*`reasons`"):
        load_any(text.encode(), "file")


def test_each_file_converts_or_is_of_the_old_shape():
    files = dict(AS_SAVED)
    if folder := os.environ.get("PODSWEEP_TEST_DESCHEDULER_POLICIES"):
        files |= {path.name: path.read_bytes() for path in Path(folder).glob("*.y*ml")}
        assert len(files) > len(AS_SAVED), f"{folder} has no YAML files"
    for name, data in files.items():
        if b"strategies:" in data:
            with pytest.raises(PolicyError, match="v1alpha1"):
                convert(data, name)
            continue
        conversion = convert(data, name)
        assert load_policy(conversion.text.encode(), name) == conversion.policy
        for plugin in (b"RemoveFailedPods", b"RemovePodsHavingTooManyRestarts", b"PodLifeTime"):
            assert plugin not in data or f"# {plugin.decode()} in profile" in conversion.text, name
        assert b"LowNodeUtilization" not in data or noted(conversion, "Skipped", "LowNodeUtilization")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("apiVersion: descheduler/v1alpha1\nkind: DeschedulerPolicy\n", ":1: this is the v1alpha1 shape"),
        ("x: 1\ndeschedulerPolicy:\n  strategies: {}\n", ":3: this is the v1alpha1 shape"),
        (f"deschedulerPolicyAPIVersion: descheduler/v1alpha1\n{VALUES}", "v1alpha1 shape"),
        (PLAIN.replace("v1alpha2", "v2"), "must be descheduler/v1alpha2"),
        (PLAIN.split("\n", 1)[1], "needs `apiVersion"),
        ("deschedulerPolicy:\n  maxNoOfPodsToEvictTotal: 3\n", "the chart's own apply"),
        ("deschedulerPolicy:\n", "the chart's own apply"),
        (f"{PLAIN}---\n{CONFIGMAP}", ":17: this is a second DeschedulerPolicy, after the one on line 1"),
        ("".join(f"t{n}: 'deschedulerPolicy: {{}}'\n" for n in range(9)), ":9: more than 8 texts"),
    ],
)
def test_a_file_without_one_usable_policy_is_refused(text, message):
    for read in (convert, load_any):
        with pytest.raises(PolicyError, match=message):
            read(text.encode(), "file")


@pytest.mark.parametrize(
    ("text", "message"), [("", "no `kind: DeschedulerPolicy`"), (RECOMMENDED_TEXT, "CleanupPolicy already")]
)
def test_other_files_are_not_converted(text, message):
    with pytest.raises(PolicyError, match=message):
        converted(text)


def test_a_cleanup_policy_loads_as_it_is_and_keeps_its_errors():
    assert load_any(f"{RECOMMENDED_TEXT}---\n{PLAIN}".encode(), "file") == (recommended(), [])
    with pytest.raises(PolicyError, match="unknown key 'pause'"):
        load_any(f"{RECOMMENDED_TEXT}pause: true\n---\n{PLAIN}".encode(), "file")


@pytest.mark.parametrize(
    ("text", "dry"),
    [
        (VALUES + "cmdOptions: {dry-run: true}", True),
        (VALUES + "cmdOptions: {dry-run: null}", True),
        (VALUES + "cmdOptions: {dry-run: false, v: 3}", False),
        (VALUES + "suspend: true", True),
        (VALUES + "suspend: false", False),
        (CONFIGMAP + "---\nargs: [--policy-config-file=/p, --dry-run]", True),
        (CONFIGMAP + "---\nargs: [--policy-config-file, /p, --dry-run=false]", False),
        (CONFIGMAP + "---\nargs: [another-program, --dry-run]", False),
    ],
)
def test_a_descheduler_that_removes_nothing_gives_dry_runs(text, dry):
    assert {rule.dry_run for rule in converted(text).policy.rules} == {dry}


def test_values_from_elsewhere_are_pointed_out():
    assert noted(
        converted(under(f"{RELEASE}valuesFrom: [{{name: more}}]\n  values:", VALUES)), "`valuesFrom`"
    )
