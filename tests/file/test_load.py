import codecs
import json
import textwrap

import pytest
import yaml

from policies.base.selectors import Selector
from policies.formats.errors import PolicyError
from policies.formats.policy.dump import dump_policy, policy_hash
from policies.formats.policy.load import load_policy
from policies.rules.argo import Argo
from policies.rules.conditions.pod import ConditionMatch
from policies.rules.finished import Finished
from policies.rules.keep import Keep
from policies.spec.keys import Filter
from policies.spec.policy import Policy, Rule

HEAD = "apiVersion: podsweep.io/v1\nkind: CleanupPolicy\n"
CLEAN = f"""{HEAD}rules:
  - name: a
    namespaces: {{include: [x]}}
    finished:
      after: 1h
  - name: b
    argo: {{}}
"""
MEANT = Policy(
    api_version="podsweep.io/v1",
    kind="CleanupPolicy",
    rules=(
        Rule(name="a", namespaces=Filter(include=("x",)), body=Finished(after=3600.0)),
        Rule(name="b", body=Argo()),
    ),
)
DESCHEDULER = "apiVersion: descheduler/v1alpha2\nkind: DeschedulerPolicy\nprofiles: []\n"


def load(text):
    return load_policy(text if isinstance(text, bytes) else text.encode(), "p.yaml")


def refusal(text):
    with pytest.raises(PolicyError) as caught:
        load(text)
    return caught.value


def wrapped(text):
    return "apiVersion: v1\nkind: ConfigMap\ndata:\n  policy.yaml: |\n" + textwrap.indent(text, "    ")


def rule(keys):
    """The keys start on line 5."""
    return f"{HEAD}rules:\n  - name: a\n" + textwrap.indent(keys, "    ") + "\n"


def configmap(text):
    return {"apiVersion": "v1", "kind": "ConfigMap", "data": {"policy.yaml": text}}


SAVED = {
    "clean": CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "bom": codecs.BOM_UTF8 + CLEAN.encode(),
    "powershell": CLEAN.replace("\n", "\r\n").encode("utf-16"),
    "utf-16-be": codecs.BOM_UTF16_BE + CLEAN.encode("utf-16-be"),
    "comments": "# é\n" + CLEAN.replace("\n", "\t# why\n"),
    "markers": f"---\n{CLEAN}...\n---\n",
    "merge": CLEAN.replace("after: 1h", "<<: [&d {after: 2h}, *d]\n      after: 60m"),
    "first merge wins": CLEAN.replace("after: 1h", "<<: [{after: 1h}, {after: 2h}]"),
    "nulls": CLEAN.replace("argo: {}", "argo:\n    unprotect:\n    selector: null\n    live: ~")
    + "limits: ~\n",
    "null kind": CLEAN.replace("argo: {}", "argo: null") + "namespaces: null\nowners: null\n",
    "defaults": CLEAN.replace("{}", "{delay: 5s}") + "paused: no\nlimits: {window: 1m}\n",
    "json": json.dumps(yaml.safe_load(CLEAN), separators=(",", ":")),
    "json with tabs": json.dumps(yaml.safe_load(CLEAN), indent="\t") + "\n",
    "configmap": wrapped(CLEAN),
    "configmap in a json list": json.dumps({"kind": "List", "items": [configmap("\ufeff" + CLEAN)]}),
    "among others": f"kind: Namespace\n---\n{wrapped(CLEAN)}---\nkind: ConfigMap\n---\n{DESCHEDULER}",
}


@pytest.mark.parametrize("form", SAVED)
def test_a_file_as_people_save_it_means_the_same(form):
    assert load(SAVED[form]) == MEANT
    assert policy_hash(load(SAVED[form])) == policy_hash(MEANT)


def test_text_that_yaml_would_retype_stays_text():
    keys = """\
namespaces: {include: [no, on, 2024, 010, 1e3]}
selector: {matchLabels: {a: 1.10, b: True, on: no, c: 2024-01-01, d: "null", e: ""}}
live: {conditions: [{type: Ready, status: False}, {status: true}]}"""
    [loaded] = load(rule(keys)).rules
    assert loaded.namespaces.include == ("no", "on", "2024", "010", "1e3")
    labels = {"a": "1.10", "b": "True", "on": "no", "c": "2024-01-01", "d": "null", "e": ""}
    assert loaded.selector == Selector(labels)
    assert loaded.body.conditions == (
        ConditionMatch(type="Ready", status="False"),
        ConditionMatch(status="True"),
    )
    assert load(dump_policy(load(rule(keys)))).rules == (loaded,)


def test_a_bare_keep_keeps():
    assert load(rule("keep:")).rules == (Rule(name="a", body=Keep()),)


@pytest.mark.parametrize(
    ("text", "value"), [("1000", 1000), ("-5", -5), ("5.0", 5), ("high", "high"), ('"7"', "7")]
)
def test_a_priority_threshold_is_a_number_or_a_name(text, value):
    assert load(rule(f"priorityThreshold: {text}\nargo:")).rules[0].priority_threshold == value


@pytest.mark.parametrize(
    ("keys", "line", "cause"),
    [
        (
            "finished:\n  after: 1h\n  reason: [x]",
            7,
            "unknown key 'reason' in `finished`; did you mean `reasons`?",
        ),
        ("argo:\ndryrun: true", 6, "did you mean `dryRun`?"),
        ("argo:\nname: b", 6, "'name' is repeated; it is also on line 4"),
        ("finished:\n  after: 1h\n  dryRun: true", 7, "one level further out"),
        ("selector:\nmatchLabels: {a: b}\nargo:", 6, "indent it under `selector`"),
        ("namespaces:\ninclude: [a]\nargo:", 6, "indent it under `namespaces`"),
        ("selector:\n  matchLabels:\n  app: web\nargo:", 7, "labels go under `matchLabels`"),
        ("selector:\nargo:", 5, "`selector` is empty"),
        ("selector:\n  matchLabels:\nargo:", 6, "`matchLabels` is empty"),
        ("selector: app=web\nargo:", 5, "must be a mapping"),
        ("selector:\n  matchLabels:\n    app:\nargo:", 7, "'app' in `matchLabels` has no value"),
        ("selector:\n  matchLabels:\n    app: a b\nargo:", 7, "'a b' is not a valid label value"),
        ("selector: {matchLabels: {a..b/c: d}}\nargo:", 5, "is not a valid key"),
        ("selector: {matchExpressions: [{key: a, operator: in}]}\nargo:", 5, "did you mean `In`?"),
        ("selector: {matchExpressions: [{key: a, operator: NotIn}]}\nargo:", 5, "NotIn needs values"),
        ("selector: {matchExpressions: [{key: a, operator: Exists, value: b}]}\nargo:", 5, "`values`?"),
        ("namespaces:\n  include:\nargo:", 6, "`include` is empty"),
        ("namespaces: {include: null}\nargo:", 5, "`include` is empty"),
        ("ownerKinds: {include: []}\nargo:", 5, "`include` is empty"),
        ("namespaces:\n  exclude:\n    - a\n    -\nargo:", 8, "an entry of `exclude` has no value"),
        ("namespaces: [a]\nargo:", 5, "takes keys (include, exclude), not a list"),
        ("namespaces: {exclude: a}\nargo:", 5, "must be a list"),
        ("namespaces: {exclude: [Vault]}\nargo:", 5, "'Vault' can match no namespace"),
        ("namespaces: {exclude: [kube.*]}\nargo:", 5, "can match no namespace"),
        ("namespaces: {exclude: [*-prod]}\nargo:", 5, "put quotes around a pattern"),
        ("namespaces:\n  include:\n    - !vault\nargo:", 7, "is read as a YAML tag"),
        ("ownerKinds: {exclude: [Deployment]}\nargo:", 5, "use `ReplicaSet`"),
        ("ownerKinds: {exclude: [cronjobs]}\nargo:", 5, "did you mean `Job`?"),
        ("ownerKinds: {exclude: [DeamonSet]}\nargo:", 5, "did you mean `DaemonSet`?"),
        ("ownerKinds: {exclude: [daemonset]}\nargo:", 5, "did you mean `DaemonSet`?"),
        ("ownerKinds: {exclude: [rayjobs]}\nargo:", 5, "is not a kind"),
        ("ownerKinds: {exclude: [sts]}\nargo:", 5, "is not a kind"),
        ("ownerKinds: {exclude: [batch/Job]}\nargo:", 5, "is not a kind"),
        ("finished: {after: 1h, reasons: []}", 5, "`reasons` is empty"),
        ("finished:\n  after: 1h\n  reasons:", 7, "`reasons` is empty"),
        ("finished: {after: 1h, conditions: [{}]}", 5, "needs `type`, `status` or `reason`"),
        ("finished:", 5, "`finished` needs `after`"),
        ("finished:\n  after:", 6, "`after` has no value"),
        ("finished: {after: -1h}", 5, "is negative"),
        ("finished: {after: 9999d}", 5, "longer than 10 years"),
        ("finished: {after: 1 day}", 5, "is not a duration"),
        ("finished: {after: 1h, keepLast: -1}", 5, "at least 0"),
        ("finished: {after: 1h, keepLast: 010}", 5, "whole number"),
        ("finished: {after: 1h, keepLast: 3, keepAtMost: 2}", 5, "less than `keepLast`"),
        ("finished: {after: 1h, phases: [Running]}", 5, "use a `live` rule"),
        ("live: {phases: [Failed]}", 5, "use a `finished` rule"),
        ("live: {phases: [pending]}", 5, "did you mean `Pending`?"),
        ("live:\n  states:\n    - Error\n    - CrashLoopBackoff", 8, "did you mean `CrashLoopBackOff`?"),
        ("live: {states: [Terminating]}", 5, "never deleted again"),
        ("live: {restarts: 0, age: 0, after: 1h}", 5, "needs a condition"),
        ("dryRun: maybe\nargo:", 5, "true or false"),
        ("notice: 1h", 4, "needs one of keep, finished"),
        ("keep:\nlive: {age: 1d}", 6, "has both `keep` and `live`"),
        ("keep:\nminReplicas: 0", 6, "no place in a `keep` rule"),
        ("argo:\nprotect: [pvc]\nunprotect: [pvc]", 7, "in both"),
        ("argo:\nstorageClasses: [fast]", 6, "add `protect: [pvc]`"),
        ("argo:\nprotect: [pvc]\nstorageClasses: []", 7, "is empty"),
        ("argo: {}\n- name: a", 6, "invalid YAML"),
        ("gang: {kinds: []}", 5, "`kinds` is empty"),
        ("gang: {kinds: [label]}", 5, "needs `label`"),
        ("gang: {kinds: [grove], minAvailable: 2}", 5, "only for the kind `label`"),
    ],
)
def test_a_bad_rule_is_refused_with_its_line_and_cause(keys, line, cause):
    error = refusal(rule(keys))
    assert str(error).startswith(f"p.yaml:{line}: ")
    assert cause in error.cause
    assert refusal(wrapped(rule(keys))).line == line + 4
    assert refusal(rule(keys).replace("\n", "\r\n").encode("utf-16")).line == line


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        ("{doneWhen: always}", "either `kind` or `selector`"),
        ("{kind: Pod, selector: {matchLabels: {a: b}}, doneWhen: always}", "either `kind` or `selector`"),
        ("{selector: {}, doneWhen: always}", "`selector` is empty"),
        ("{selector: {matchLabels: {a: b}}, doneWhen: {field: a, values: [b]}}", "`always` or `podLabels`"),
        ("{group: a.io, kind: B, doneWhen: {}}", "`doneWhen` is empty"),
        ("{group: a.io, kind: B, doneWhen: never}", "use one of always"),
        ("{group: a.io, kind: B, doneWhen: {podLabels: {}}}", "`podLabels` is empty"),
        ("{group: a.io, kind: B, doneWhen: {field: status.phase}}", "need each other"),
        ("{group: a.io, kind: B, doneWhen: {field: 'a[0]', values: [b]}}", "not a path"),
        ("{group: a.io/v1, kind: B, doneWhen: always}", "write 'a.io'"),
        ("{kind: Build, doneWhen: always}", "add its `group`"),
        ("{group: a.io, kind: A, doneWhen: always}", "an earlier entry"),
        ("{group: a.io, kind: a, doneWhen: always}", "an earlier entry"),
        ("{group: apps, kind: replicasets, doneWhen: always}", "did you mean `ReplicaSet`?"),
        ("{group: batch, kind: job, doneWhen: always}", "no entry overrides"),
        ("{group: batch, kind: Job, doneWhen: always}", "no entry overrides"),
        ("{group: argoproj.io, kind: Workflow, doneWhen: always}", "no entry overrides"),
        ("{group: kubeflow.org, kind: TFJob, doneWhen: always}", "no entry overrides"),
    ],
)
def test_a_bad_owner_is_refused(entry, cause):
    error = refusal(f"{HEAD}rules: []\nowners:\n- {{group: a.io, kind: A, doneWhen: always}}\n- {entry}\n")
    assert error.line == 6
    assert cause in error.cause


@pytest.mark.parametrize(
    "kinds", ["Deployment, ReplicaSet", "RayJob, flyteworkflow, CloneSet, FlinkDeployment, StatefulPodSet"]
)
def test_owner_kinds_that_can_match_are_accepted(kinds):
    loaded = load(rule(f"argo:\nownerKinds: {{exclude: [{kinds}]}}"))
    assert loaded.rules[0].owner_kinds.exclude == tuple(kinds.split(", "))


def bomb(first):
    return f"a0: &a0 {first}\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(12))


BAD_FILES = {
    "empty": ("", 1, "it is empty"),
    "comments": ("# nothing\n---\n", 1, "it is empty"),
    "prose": ("hello", 1, "must be a mapping"),
    "tab": (CLEAN.replace("      after", "\tafter"), 7, "tab"),
    "two": (f"{CLEAN}---\n{CLEAN}", 11, "second policy, after the one on line 1"),
    "stray marker": (f"{CLEAN}---\nnamespaces: {{exclude: [a]}}\n", 11, "no `---` inside"),
    "kind": (CLEAN.replace("CleanupPolicy", "CleanUpPolicy"), 2, "did you mean `CleanupPolicy`?"),
    "other kind": ("kind: Pod\n", 1, "it must be CleanupPolicy"),
    "version": (CLEAN.replace("v1", "v2"), 1, "did you mean `podsweep.io/v1`?"),
    "key": (wrapped(CLEAN).replace("policy.yaml", "p.yaml"), 1, "no key policy.yaml"),
    "quoted text": (json.dumps(configmap(CLEAN + "x: 1"), indent=1), 5, "unknown key 'x'"),
    "same name": (CLEAN.replace("name: b", "name: a"), 8, "also named a"),
    "long name": (CLEAN.replace("name: b", "name: " + "b" * 64), 8, "at most 63"),
    "window": (CLEAN + "limits: {window: 0}", 10, "longer than 0s"),
    "latin-1": (CLEAN.encode() + b"# caf\xe9", 10, "not UTF-8"),
    "control": (CLEAN + "# \x1b[2J", 10, "control character"),
    "large": (CLEAN + "#" * (1 << 20), 10, "larger than 1 MiB"),
    "deep": ("- " * 500_000, 1, "nested more than"),
    "deep flow": ("[" * 500_000, 1, "nest"),
    "fence": (f"```yaml\n{CLEAN}```", 1, "Markdown fence"),
    "slashes": ('{\n// mine\n"kind": "CleanupPolicy"}', 2, "starts with #"),
    "no-break space": (CLEAN.replace("apiVersion: ", "apiVersion:\xa0"), 1, "no-break space"),
    "deep by alias": (
        "a0: &a0 []\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(999)),
        40,
        "nested",
    ),
    "many aliases": (bomb("x"), 7, "aliases expand it to more than 200,000 values"),
    "long aliases": (bomb("x" * 100_000), 3, "aliases expand it to more than 4 MiB"),
    "cycle": ("a: &a [*a]", 1, "expands to itself"),
}


@pytest.mark.parametrize("name", BAD_FILES)
def test_a_bad_file_is_refused(name):
    text, line, cause = BAD_FILES[name]
    error = refusal(text)
    assert cause in error.cause
    assert error.line == line


@pytest.mark.parametrize(("text", "line"), [(DESCHEDULER, 2), (wrapped(DESCHEDULER), 6)])
def test_a_descheduler_policy_is_sent_to_convert(text, line):
    error = refusal(text)
    assert error.cause == "this is a DeschedulerPolicy; `podsweep convert` prints it as a CleanupPolicy"
    assert error.line == line
    assert "podsweep convert" in str(error)


def test_a_message_is_one_short_printable_line():
    message = str(refusal(CLEAN + '? "\\e[2J\\n' + "x" * 9999 + '"\n: 1'))
    assert message.isprintable()
    assert len(message) < 300


def test_the_hash_follows_the_meaning():
    labels = ("{a: b, c: d}", "{c: d, a: b}", "{a: b}")
    one, same, other = (policy_hash(load(rule(f"argo:\nselector: {{matchLabels: {m}}}"))) for m in labels)
    assert one == same != other
    assert len(bytes.fromhex(one)) == 6


def test_a_rule_is_dumped_as_a_list_entry():
    [loaded] = load(rule("finished: {after: 90m, age: 0.0005s}\ndryRun: yes")).rules
    assert dump_policy(loaded) == "- name: a\n  dryRun: true\n  finished: {age: 0.0005s, after: 1h30m}\n"


def test_json_may_spell_an_emoji_as_a_pair_of_escapes():
    rule = r'{"name": "a", "annotationSelector": {"matchLabels": {"mood": "\ud83d\ude00"}}, "keep": {}}'
    text = f'{{"apiVersion": "podsweep.io/v1", "kind": "CleanupPolicy", "rules": [{rule}]}}'
    assert load_policy(text.encode(), "policy").rules[0].annotation_selector.match_labels == {
        "mood": "\U0001f600"
    }
