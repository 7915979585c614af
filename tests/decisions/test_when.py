import random

import orjson
import pytest
from cel_expr_python import cel

from policies.base.causes import Cause
from policies.decision.decide import decide
from policies.expressions.expression import compiled
from policies.records.pod import POD, PODS
from policies.spec.verdict import Action
from policies.spec.writes import UNMARK
from tests.decisions.test_retention import aged
from tests.decisions.world import HOUR, NOW, World, key_of, marked, pod, policy, verdict

EAGER = {"finished": {"after": 0}}
OF_TEAM_A = "object.metadata.labels.team == 'a'"
GPU = {"limits": {"nvidia.com/gpu": "1"}}
CONTAINERS = [
    {"name": "main", "image": "repo/app:1", "env": [{"name": "A", "value": "1"}], "resources": GPU},
    {"name": "proxy", "image": "repo/envoy:2", "resources": {}},
]
SAMPLE = pod("debug-1", phase="Failed", labels={"team": "a"}, spec={"containers": CONTAINERS})
ANSWERS = {
    "object.metadata.name.startsWith('debug-')": True,
    "object.metadata.name.matches('^debug-[0-9]+$')": True,
    "!has(object.metadata.ownerReferences)": False,
    "object.kind == 'Pod' && object.apiVersion == 'v1'": True,
    "object.spec.containers.exists(c, c.image.contains('envoy'))": True,
    "object.spec.containers.all(c, has(c.resources.limits) && 'nvidia.com/gpu' in c.resources.limits)": False,
    "object.spec.containers.exists(c, has(c.env) && c.env.exists(e, e.name == 'A'))": True,
    "object.spec.containers.filter(c, c.name != 'main').map(c, c.image) == ['repo/envoy:2']": True,
    "object.spec.containers.exists_one(object, object.name == 'proxy')": True,
    "object.spec.containers.all(c, true) && object.spec.containers[1].name == 'proxy'": True,
    "object.spec.containers.all(c, object.status.containerStatuses.exists(s, s.name == c.name))": True,
    "size(object.spec.containers) == 2": True,
    "object.metadata.labels.exists(k, object.metadata.labels[k] == 'a')": True,
    "object.spec.containers[0].resources.limits.exists(k, k.endsWith('gpu'))": True,
    "(has(object.spec.volumes) ? object.spec.volumes : object.spec.containers)[0].name > 'a'": True,
    "[object.metadata][0].name == {'a': object.spec}['a'].nodeName": False,
    "object.metadata.?annotations[?'a'].orValue('none') == 'none'": True,
    "object.spec.?nodeName.optMap(n, n.upperAscii()).orValue('') == 'NODE-1'": True,
    "object.spec.containers[0].image.split(':')[1] == '1'": True,
    "timestamp(object.metadata.creationTimestamp) < timestamp('2030-01-01T00:00:00Z') && 1.5 > 1.0": True,
    "true || object.metadata.name.first == 'x'": True,
    "true": True,
}


def answer(text, manifest):
    return compiled(text).answer(orjson.dumps(manifest), POD)


@pytest.mark.parametrize("text", ANSWERS)
def test_an_expression_sees_the_whole_object(text):
    assert answer(text, SAMPLE) is ANSWERS[text]
    assert answer(text, {key: SAMPLE[key] for key in ("metadata", "spec", "status")}) is ANSWERS[text]


def thinned(value, pick):
    if isinstance(value, dict):
        return {key: thinned(each, pick) for key, each in value.items() if pick.random() < 0.9}
    if isinstance(value, list):
        return [thinned(each, pick) for each in value if pick.random() < 0.8]
    return value if pick.random() < 0.95 else pick.choice([None, 1, [], {}])


@pytest.mark.parametrize("text", [text for text in ANSWERS if "?" not in text and "split" not in text])
def test_decoding_only_what_it_reaches_changes_no_answer(text):
    whole, pick = cel.NewEnv(variables={"object": cel.Type.DYN}).compile(text), random.Random(text)
    for _ in range(100):
        manifest = SAMPLE | {key: thinned(SAMPLE[key], pick) for key in ("spec", "status")}
        expected, found = whole.eval(data={"object": manifest}).value(), answer(text, manifest)
        assert found is expected if isinstance(expected, bool) else isinstance(found, str)


@pytest.mark.parametrize(
    "text",
    [
        "!has(object.metadata.labels) && !has(object.metadata.annotations)",
        "!object.metadata.exists(key, key in ['labels', 'annotations', 'resourceVersion'])",
    ],
)
def test_the_mark_changes_no_answer(text):
    assert answer(text, pod()) is answer(text, marked(pod(), NOW, delete_after=NOW)) is True


@pytest.mark.parametrize(
    ("note", "question", "expected"),
    [
        ("a\0b", "== 'a'", False),
        ("a\0b", ".endsWith('b')", True),
        ("a\\\0b", ".size() == 4", True),
        (r"\u0000", r"== r'\u0000'", True),
    ],
)
def test_a_nul_does_not_end_a_text(note, question, expected):
    assert answer(f"object.metadata.annotations.note {question}", pod(annotations={"note": note})) is expected


def test_a_pattern_counts_each_time_that_it_is_compiled():
    text = r"object.spec.containers[0].args.exists(a, a.matches(r'^\pL{1,4}$'))"
    few, many = (pod(spec={"containers": [{"name": "a", "args": ["a"] * n}]}) for n in (5, 500))
    assert answer(text, few) is True
    assert "would run too long" in str(answer(text, many))


LARGE = pod(
    phase="Failed",
    annotations={"note": "a" * 200_000},
    spec={"containers": [{"name": "main", "image": "app", "args": [str(n) for n in range(9000)]}]},
)


@pytest.mark.parametrize(
    "text",
    [
        "object.spec.containers.all(c, c.args.all(a, c.args.all(b, a != b + 'x')))",
        "object.spec.containers.all(c, c.args.all(a, a in c.args))",
        "object.spec.containers.all(c, size(c.args.map(a, c.args + c.args)) > 0)",
        "object.spec.containers.all(c, c.args.all(a, !object.metadata.annotations.note.matches('a+b')))",
        "object.metadata.annotations.note.replace('a', object.metadata.annotations.note) != ''",
    ],
)
def test_what_would_run_long_on_a_large_object_is_not_run(text):
    assert "would run too long" in answer(text, LARGE)
    small = pod(annotations={"note": "a"}, spec={"containers": [{"name": "main", "args": ["a", "b"]}]})
    assert answer(text, small) is True


@pytest.mark.parametrize(
    "text",
    [
        "object.spec.containers.exists(c, c.image.matches('^app$'))",
        "object.spec.containers.exists(c, '8999' in c.args)",
        "object.metadata.annotations.note.startsWith('a')",
    ],
)
def test_a_large_object_is_no_bar_to_a_plain_question(text):
    assert answer(text, LARGE) is True


def test_an_error_holds_only_a_pod_that_the_rule_would_claim():
    rules = policy({"when": OF_TEAM_A, "finished": {"phases": ["Failed"], "after": 0}}, EAGER)
    held = verdict(marked(pod(phase="Failed"), NOW - HOUR), rules)
    assert (held.rule, held.cause, held.write) == ("rule-0", Cause.MALFORMED, UNMARK)
    assert held.reason == '`when` has no answer for it: Key not found in map : "labels"'
    others = pod(phase="Succeeded"), pod(phase="Failed", labels={"team": "b"}), SAMPLE
    assert [verdict(each, rules).rule for each in others] == ["rule-1", "rule-1", "rule-0"]


def test_a_keep_rule_that_errs_keeps():
    assert verdict(pod(phase="Failed"), policy({"when": OF_TEAM_A, "keep": {}}, EAGER)).action is Action.KEEP


def test_the_answer_to_another_expression_never_counts():
    world = World(SAMPLE)
    assert world.decide(SAMPLE, policy(EAGER | {"when": OF_TEAM_A})).action is Action.DELETE
    record, edited = world.cluster.pods.records[key_of(SAMPLE)], policy(EAGER | {"when": "1 == 1"}, EAGER)
    found = world.ask(lambda view: decide(record, view, edited, NOW))
    assert (found.action, found.cause, found.write) == (Action.KEEP, Cause.SYNCING, None)


def test_answers_outlast_a_patch_only_if_it_changed_nothing_but_the_mark():
    world = World()
    world.answer_for(policy(EAGER | {"when": OF_TEAM_A}))
    record = world.cluster.questions.decode(PODS, orjson.dumps(SAMPLE))
    relabelled = {"metadata": SAMPLE["metadata"] | {"labels": {"team": "b"}}}
    assert record.with_metadata(orjson.dumps(marked(SAMPLE, NOW))).answers == record.answers != {}
    assert record.with_metadata(orjson.dumps(relabelled)).answers == {}


@pytest.mark.parametrize("labels", [{"team": "b"}, None])
def test_only_a_pod_for_which_it_is_true_takes_a_place(labels):
    pods = aged(2, labels={"team": "a"})
    world = World(*pods, pod("new", phase="Failed", created=NOW, labels=labels))
    rules = policy({"when": OF_TEAM_A, "finished": {"after": 0, "keepLast": 1}})
    assert [world.decide(each, rules).action for each in pods] == [Action.DELETE, Action.KEEP]
