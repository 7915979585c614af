"""What an unset template variable leaves, at every key of the schema."""

import json

import pytest
from msgspec import inspect

from policies.formats.errors import PolicyError
from policies.formats.policy.written import WrittenPolicy
from policies.formats.reader import choices, is_duration, type_info
from policies.rules.registry import RULE_KINDS
from policies.spec.policy import SELECTORS
from tests.file.test_load import load, refusal

HOLE = "HOLE"
# The least that makes each section valid, by its key.
LEAST = {
    "": {"apiVersion": "podsweep.io/v1", "kind": "CleanupPolicy", "rules": []},
    "rules": {"name": "a"},
    "finished": {"after": "1h"},
    "live": {"age": "1h", "restarts": 1},
    "schedule": {"cron": "0 9 * * *", "for": "1h"},
    "jobs": {"after": "1h"},
    "gang": {"kinds": ["grove"]},
    "conditions": {"type": "Ready"},
    "matchExpressions": {"key": "a", "operator": "Exists"},
    "owners": {"kind": "Pod", "doneWhen": "always"},
    "doneWhen": {"podLabels": {"a": "b"}},
}
BY_SELECTOR = {"selector": {"matchLabels": {"a": "b"}}, "doneWhen": "always"}
HARMLESS = {
    "labelOverdue",
    "approve",
    *(f"rules.{key}" for key in ("keep", "argo", "kubeflow", "unprotect", "storageClasses")),
    *(f"rules.finished.{key}" for key in ("ephemeralContainers", "keepAtMost")),
    *(f"rules.live.{key}" for key in ("ephemeralContainers", "gracePeriod")),
    *("rules.argo.defaultStrategy", "rules.kubeflow.defaultCleanPodPolicy"),
    "rules.jobs.keepAtMost",
    *("rules.gang.label", "rules.gang.minAvailable"),
    *(f"rules.{key}.matchExpressions.values" for key in SELECTORS),
    *(f"owners.{key}" for key in ("group", "kind", "doneWhen.values", "selector.matchExpressions.values")),
}


def holes(info, parent=""):
    """Each key below a type: its path, its field, and a value that has HOLE there and is otherwise valid."""
    for choice in choices(info):
        if isinstance(choice, inspect.VarTupleType):
            yield from ((path, field, [value]) for path, field, value in holes(choice.item_type, parent))
        for field in getattr(choice, "fields", ()):
            key, rest = field.encode_name, LEAST.get(parent, {})
            if parent == "rules" and key not in RULE_KINDS:
                rest = rest | {"argo": {}}
            if parent == "owners" and key in ("kind", "selector"):
                rest = BY_SELECTOR
            yield key, field, rest | {key: HOLE}
            for path, inner, value in holes(field.type, key):
                yield f"{key}.{path}", inner, rest | {key: value}


KEYS = {path: (field, json.dumps(document)) for path, field, document in holes(type_info(WrittenPolicy))}


def filled(path, text):
    return KEYS[path][1].replace(f'"{HOLE}"', text)


@pytest.mark.parametrize("path", sorted(HARMLESS))
def test_a_harmless_blank_is_as_good_as_null(path):
    assert load(filled(path, "")) == load(filled(path, "null"))


@pytest.mark.parametrize("path", sorted(KEYS.keys() - HARMLESS))
def test_any_other_blank_is_refused_by_name(path):
    key = path.rpartition(".")[2]
    assert refusal(filled(path, "")).cause.startswith(
        (f"`{key}` is empty", f"`{key}` has no value", f"`{key}` needs", f"a `{key}` rule needs")
    )


@pytest.mark.parametrize("null", ["null", "~"])
@pytest.mark.parametrize("path", ["paused", "limits", "rules.namespaces.exclude", "rules.finished.keepLast"])
def test_a_null_that_is_written_out_is_absent(path, null):
    entry = f'"{path.rpartition(".")[2]}": "{HOLE}"'
    without = KEYS[path][1].replace(f", {entry}", "").replace(entry, "")
    assert load(filled(path, null)) == load(without)


@pytest.mark.parametrize("path", [p for p, (f, _) in KEYS.items() if any(map(is_duration, choices(f.type)))])
def test_every_duration_needs_a_unit(path):
    load(filled(path, "7d"))
    assert "write 7s for seconds or 7d for days" in refusal(filled(path, "7")).cause


def accepting(text):
    """The last keys of the paths at which the text loads."""
    for path in KEYS:
        try:
            load(filled(path, text))
        except PolicyError:
            continue
        yield path.rpartition(".")[2]


@pytest.mark.parametrize("text", ["<no value>", "${TEAM}", "$(TEAM)", "$TEAM"])
def test_an_unfilled_variable_loads_only_as_text_that_a_pod_must_equal_to_go(text):
    assert set(accepting(f'"{text}"')) == {"type", "reason"}
    assert set(accepting(f'["{text}"]')) == {"reasons"}
    assert set(accepting(f'{{"a": "{text}"}}')) == {"annotations"}


def test_an_empty_value_loads_only_where_it_has_a_meaning_of_its_own():
    assert set(accepting('""')) == {"reason", "instanceID", "group"}
    assert set(accepting('[""]')) == set()
    lists = {"rules", "owners", "exclude", "protect", "unprotect", "matchExpressions", "values"}
    assert set(accepting("[]")) == lists
