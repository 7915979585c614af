"""`when`, `schedule`, `groupBy` and `overrides`, as a file has them."""

import json
import subprocess
import sys

import pytest

from policies.formats.errors import PolicyError
from policies.formats.policy.dump import dump_policy
from policies.formats.policy.load import load_policy
from tests.file.test_examples import HEAD, ROOT
from tests.file.test_lint import DONE, lint

RULE = f"{HEAD}rules:\n  - name: a\n    {DONE}\n"
DOUBLING = "".join(f"[v{n} + v{n}].all(v{n + 1}, " for n in range(25))


def refusal(text):
    with pytest.raises(PolicyError) as caught:
        load_policy(text.encode(), "p")
    return caught.value


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ("object.metadata.name ==", "is not valid CEL: Syntax error"),
        ("", "is not valid CEL"),
        ("now > object.metadata.creationTimestamp", "undeclared reference to 'now', at 1:1"),
        ("size(object.spec.containers)", "is of the type int"),
        ("object.spec.hostNetwork", "as with `== true`"),
        ("object.labels.a == 'b'", "'labels', which `object` does not have"),
        ("!has(object.metadata.ownerReference)", "did you mean `ownerReferences`?"),
        ("object.metadata.resourceVersion == '1'", "podsweep's own label changes"),
        ("!has(object.spec.nodename)", "did you mean `nodeName`?"),
        ("!has(object.spec.volume)", "did you mean `volumes`?"),
        ("object.status.?containerStatus.orValue([]) == []", "did you mean `containerStatuses`?"),
        ("object.metadata.name.matches('^(?!kube-)')", "invalid regular expression"),
        ("object.spec.containers.exists(c, matches(c.image, '*:latest'))", "invalid regular expression"),
        ("object.metadata.name.matches(object.metadata.annotations.a)", "one quoted pattern"),
        (r"object.metadata.name.matches(r'^[\pL-]{1,63}$')", "too slow to compile"),
        ("object.metadata.name.matches('(abcdefgh{10}){100}(abcdefgh){999}')", "too slow to compile"),
        ("true" + " " * 2045, "has 2,049 characters, and may have 2,048"),
        ("(" * 1000 + "true" + ")" * 1000, "is not valid CEL"),
        ("+".join("1" * 1000) + " > 0", "`when` is "),
        (f"['ab'].all(v0, {DOUBLING}true{')' * 26}", "would run too long, even on a small object"),
        ("'\x1b[2J' ==", "is not valid CEL"),
    ],
    ids=lambda text: ascii(text[:30]),
)
def test_a_bad_expression_is_refused_with_its_line(expression, message):
    error = refusal(f"{RULE}    when: {json.dumps(expression)}\n")
    assert (error.line, error.cause.isprintable()) == (6, True)
    assert message in error.cause


def test_an_expression_that_yaml_takes_for_a_tag_is_not_read_as_its_opposite():
    assert refusal(f"{RULE}    when: ! has(object.metadata.ownerReferences)\n").line == 6
    error = refusal(f"{RULE}    when: !has(object.spec.a) && true\n")
    assert (error.line, "put quotes around" in error.cause) == (6, True)


def test_the_number_of_expressions_is_bounded():
    rules = "".join(f"  - {{name: r{n}, when: {n} > 0, keep: {{}}}}\n" for n in range(33))
    error = refusal(f"{HEAD}rules:\n{rules}")
    assert (error.line, error.cause) == (36, "a policy may have 32 different expressions")


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ("schedule: {cron: 0 9 * * *}", "needs `for`"),
        ("schedule: {cron: 0 9 * * *, for: 0}", "longer than 0s"),
        ("schedule: {cron: 0 0 9 * * *, for: 1h}", "five fields"),
        ("schedule: {cron: 0 25 * * *, for: 1h}", "has a bad hour"),
        ("schedule: {cron: 0 9 30 2 *, for: 1h}", "has a bad day-of-month"),
        ("schedule: {cron: 0 9 */31 2 1#5, for: 1h}", "never comes"),
        ("schedule: {cron: 0 9 * * *, for: 1h, timeZone: Europe/Berln}", "did you mean `Europe/Berlin`?"),
        *(
            (f"schedule: {{cron: 0 9 * * *, for: 1h, timeZone: '{zone}'}}", "unknown time zone")
            for zone in ("localtime", "Europe", "../UTC", "", "+02:00")
        ),
    ],
)
def test_a_bad_schedule_is_refused_with_its_line(keys, message):
    error = refusal(f"{RULE}    {keys}\n")
    assert error.line == 6
    assert message in error.cause


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("rules: [{name: a, keep: {}, schedule: {cron: '@daily', for: 1h}}]", "no place in a `keep` rule"),
        ("rules: [{name: a, finished: {after: 0, groupBy: [a]}}]", "add one of them"),
        ("rules: [{name: a, finished: {after: 0, keepLast: 1, groupBy: [a=b]}}]", "not a label's key"),
        ("rules: [{name: a, finished: {after: 0, keepLast: 1, groupBy: []}}]", "is empty"),
        ("rules: []\noverrides: {from: []}", "is empty"),
        ("rules: []\noverrides: {maxTTL: 0}", "for no limit, remove it"),
        ("rules: []\noverrides: {from: [namespaces]}", "did you mean `namespace`?"),
    ],
)
def test_a_key_that_could_mean_nothing_is_refused(text, message):
    assert message in refusal(HEAD + text).cause


def test_a_live_rule_may_have_an_expression_as_its_only_condition():
    assert lint("when: \"object.metadata.name == 'a'\", live: {after: 1h}") == []


def test_an_expression_that_cannot_tell_health_is_warned_of_without_a_wait():
    [warning] = lint("when: \"object.spec.containers[0].image == 'a'\", live: {}")
    assert "matches healthy pods" in warning
    assert lint("when: \"object.status.phase == 'Unknown'\", live: {}") == []


def test_a_max_ttl_that_makes_a_longer_ttl_a_shorter_wait_is_warned_of():
    [warning] = lint("finished: {after: 90d}", top="overrides: {maxTTL: 30d}")
    assert "raise `maxTTL` to 90d" in warning
    assert lint("finished: {after: 30d}", top="overrides: {maxTTL: 30d}") == []


def test_a_rule_with_an_expression_hides_only_one_with_the_same():
    assert lint("when: 1 > 0, keep: {}", DONE, f"when: 2 > 0, unprotect: [bare], {DONE}") == []
    assert len(lint("when: 1 > 0, keep: {}", f"when: 1 > 0, {DONE}")) == 1


@pytest.mark.parametrize("path", sorted(ROOT.glob("examples/*.yaml")), ids=lambda path: path.stem)
def test_the_keys_survive_the_state_record(path):
    policy = load_policy(path.read_bytes(), "p")
    assert load_policy(dump_policy(policy).encode(), "dump") == policy


@pytest.mark.parametrize(
    ("example", "loaded"),
    [("recommended", []), ("office-hours", ["cronsim"]), ("debug-pods", ["cel_expr_python"])],
)
def test_a_library_is_loaded_only_if_the_policy_uses_it_and_needs_no_zones_of_the_system(example, loaded):
    code = (
        "import sys, controller.run.app, policies.formats.policy.load as m;"
        "m.load_policy(sys.stdin.buffer.read(), 'p');"
        "print(*{'cronsim', 'cel_expr_python', 'cel_expr_python.ext'} & {*sys.modules})"
    )
    text = (ROOT / f"examples/{example}.yaml").read_text()
    found = subprocess.check_output(
        [sys.executable, "-c", code], input=text, text=True, cwd=ROOT, env={"PYTHONTZPATH": ""}
    )
    assert found.split() == loaded
