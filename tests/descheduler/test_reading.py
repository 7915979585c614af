import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from policies.base.selector_text import parse_selector
from policies.formats.errors import PolicyError
from policies.formats.policy.lint import warnings
from policies.formats.policy.load import load_policy
from tests.descheduler.generator import generated
from tests.descheduler.samples import PLAIN, converted, noted, written


@pytest.mark.parametrize(
    ("plugin", "args", "key", "message"),
    [
        ("RemoveFailedPods", {"Reasons": []}, "Reasons", "did you mean `reasons`"),
        ("RemoveFailedPods", {"minPodLifetimeSeconds": -1}, "minPod", "at least 0"),
        ("RemoveFailedPods", {"namespaces": {"include": ["a"], "exclude": ["b"]}}, "namespaces", "not both"),
        (
            "RemoveFailedPods",
            {"namespaces": {"exclude": ["{{ .Release.Namespace }}"]}},
            "namespaces",
            "placeh",
        ),
        ("RemoveFailedPods", {"excludeOwnerKinds": ["${KIND}"]}, "excludeOwnerKinds", "placeholder"),
        ("RemoveFailedPods", {"labelSelector": {"app": "web"}}, "app: web", "matchLabels"),
        ("RemoveFailedPods", {"labelSelector": {"matchLabels": {"a": "b c"}}}, "a: b c", "label value"),
        ("RemovePodsHavingTooManyRestarts", {}, "args", "needs `podRestartThreshold`"),
        ("RemovePodsHavingTooManyRestarts", {"podRestartThreshold": 0}, "podRestart", "at least 1"),
        ("PodLifeTime", None, "name: PodLifeTime", "needs `maxPodLifeTimeSeconds`"),
        ("PodLifeTime", {"states": ["Terminating"]}, "Terminating", "cannot be 'Terminating'"),
        ("PodLifeTime", {"conditions": [{"type": ""}]}, "type", "is empty"),
        ("PodLifeTime", {"ownerKinds": {"include": ["A"], "exclude": ["B"]}}, "ownerKinds", "not both"),
        ("DefaultEvictor", {"minPodAge": "1d"}, "minPodAge", "duration"),
        ("DefaultEvictor", {"priorityThreshold": {"value": 1, "name": "a"}}, "priorityThreshold", "not both"),
        ("DefaultEvictor", {"podProtections": {"extraEnabled": ["PodsWithPVC"] * 2}}, "podProt", "twice"),
        (
            "DefaultEvictor",
            {"ignorePvcPods": True, "podProtections": {"defaultDisabled": ["DaemonSetPods"]}},
            "podProtections",
            "older",
        ),
    ],
)
def test_bad_arguments_are_refused_at_their_line(plugin, args, key, message):
    text = written({plugin: args})
    with pytest.raises(PolicyError, match=message) as refusal:
        converted(text)
    assert key in text.splitlines()[refusal.value.line - 1]


@pytest.mark.parametrize(
    ("right", "wrong", "message"),
    [
        ("deschedule:", "balance:", ":11: RemoveFailedPods belongs under `deschedule`"),
        ("pluginConfig:", "pluginConfigs:", ":11: .* no entry in `pluginConfig`"),
        ("profiles:", "nodeSelector: a=b c\nprofiles:", ":3: `nodeSelector`: 'a=b c' is not like"),
        pytest.param("Evicted", "Evicted," * 9000, "more than 64 KiB", id="too large"),
    ],
)
def test_a_bad_policy_around_the_arguments_is_refused(right, wrong, message):
    with pytest.raises(PolicyError, match=message):
        converted(PLAIN.replace(right, wrong))


def test_an_unknown_key_outside_the_arguments_gets_a_comment():
    conversion = converted(PLAIN + "nodeselector: a=b\n")
    assert conversion.policy == converted(PLAIN).policy
    assert noted(conversion, "line 12", "'nodeselector'", "did you mean `nodeSelector`")


def test_a_plugin_that_is_not_enabled_gives_no_rule():
    conversion = converted(PLAIN.replace("enabled", "disabled"))
    assert conversion.policy.rules == ()
    assert noted(conversion, "RemoveFailedPods is configured but not enabled")


def test_the_first_of_two_configurations_counts():
    conversion = converted(PLAIN.replace("    plugins:", "      - name: RemoveFailedPods\n    plugins:"))
    assert conversion.policy == converted(PLAIN).policy
    assert noted(conversion, "line 9 configures RemoveFailedPods again")


def test_a_filter_from_another_build_makes_a_dry_run():
    conversion = converted(PLAIN + "      filter: {enabled: [DefaultEvictor, OurFilter]}\n")
    assert {rule.dry_run for rule in conversion.policy.rules} == {True}
    assert noted(conversion, "Dry run", "OurFilter")


def test_profiles_with_like_names_give_distinct_rules():
    plugins = ({"RemovePodsHavingTooManyRestarts": {"podRestartThreshold": n}} for n in (4, 3, 2, 1))
    document = yaml.safe_load(written(*plugins))
    for profile, name in zip(document["profiles"], ("A b", "a-b", "x" * 99, "x" * 99), strict=True):
        profile["name"] = name
    assert len({rule.name for rule in converted(yaml.safe_dump(document), annotated=True).policy.rules}) == 16


def test_a_conversion_too_large_to_load_is_refused():
    nodes = f"zone in ({','.join(f'{n:060}' for n in range(800))})"
    with pytest.raises(PolicyError, match="larger than 1 MiB"):
        converted(written(*({"PodLifeTime": {"exitCodes": [n]}} for n in range(12)), nodeSelector=nodes))


@settings(max_examples=50)
@given(st.text(st.sampled_from("a :#'\"\n\r\x85\u2028\x1b\ufeff\u202e-"), max_size=150))
def test_text_from_the_file_stays_in_comments(noise):
    noise += "\npaused: true\n"
    document = yaml.safe_load(PLAIN) | {noise: 1}
    profile = document["profiles"][0]
    profile["name"] = noise
    profile["plugins"]["balance"] = {"enabled": [noise]}
    profile["pluginConfig"][0]["args"] |= {"namespaces": {"exclude": [noise]}, "excludeOwnerKinds": [noise]}
    conversion = converted(yaml.safe_dump(document))
    assert not conversion.policy.paused
    assert [replace(rule, dry_run=False) for rule in conversion.policy.rules] == [
        *converted(PLAIN).policy.rules
    ]
    assert "".join([*conversion.text.split("\n"), *conversion.notes]).isprintable()


@pytest.mark.parametrize("seed", range(40))
def test_the_text_has_the_policy_and_every_note(seed):
    profiles, keys = generated(seed, middle_age=60)
    conversion = converted(written(*profiles, **keys))
    assert load_policy(conversion.text.encode(), "text") == conversion.policy
    comments = " ".join(line[1:].strip() for line in conversion.text.splitlines() if line.startswith("#"))
    assert all(note in comments for note in conversion.notes)


@pytest.mark.parametrize("annotated", [False, True])
def test_no_conversion_has_a_warning(annotated):
    for seed in range(60):
        profiles, keys = generated(seed, middle_age=60)
        policy = converted(written(*profiles, **keys), annotated=annotated).policy
        assert not policy.rules or warnings(policy) == [], seed


def test_twins_come_only_on_request():
    plain, twinned = converted(PLAIN), converted(PLAIN, annotated=True)
    assert [rule.name for rule in twinned.policy.rules] == ["failed-pods", "failed-pods-annotated"]
    assert plain.policy.rules == twinned.policy.rules[:1]
    assert noted(plain, "Removes fewer", "`--annotated`")


def test_a_rule_says_no_more_than_it_must():
    text = converted(written({"PodLifeTime": {"states": ["Running"], "maxPodLifeTimeSeconds": 59}})).text
    assert yaml.safe_load(text) == {
        "apiVersion": "podsweep.io/v1",
        "kind": "CleanupPolicy",
        "rules": [
            {
                "name": "lifetime-live",
                "protect": ["ownerless"],
                "unprotect": ["activeOwner"],
                "live": {"phases": ["Running"], "age": "1m", "nodeReady": True},
            }
        ],
    }


def test_a_reason_that_no_pod_has_is_left_out():
    conversion = converted(PLAIN.replace("[Evicted]", "[Evicted, OutOfCpu]"))
    assert conversion.policy == converted(PLAIN).policy
    assert noted(conversion, "'OutOfCpu'", "`OutOfcpu`")


@pytest.mark.parametrize(
    ("text", "matching", "other"),
    [
        ("a=b", {"a": "b"}, {}),
        (" a == b , c ", {"a": "b", "c": ""}, {"a": "b"}),
        ("a!=b", {}, {"a": "b"}),
        ("a=", {"a": ""}, {}),
        ("x.io/a in (b, c),!d", {"x.io/a": "c"}, {"x.io/a": "c", "d": "1"}),
        ("a notin(b,c)", {"a": "d"}, {"a": "b"}),
    ],
)
def test_a_selector_is_read_from_text(text, matching, other):
    selector, exact = parse_selector(text)
    assert (exact, selector.matches(matching), selector.matches(other)) == (True, True, False)


@pytest.mark.parametrize("text", ["a,", ",a", "a in b", "a in (b", "a=b=c", "!a=b", "a b", "a=${B}", "a>b"])
def test_a_malformed_selector_is_refused(text):
    with pytest.raises(ValueError, match="is not"):
        parse_selector(text)
