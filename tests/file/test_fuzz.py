import contextlib
import random
import re
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from policies.base.durations import (
    DURATION_PATTERN,
    LONGEST,
    format_duration,
    parse_duration,
    parse_go_duration,
)
from policies.base.selectors import OPERATORS, Requirement
from policies.base.syntax import is_label_key
from policies.formats.dumps.read import read_dump
from policies.formats.errors import DumpError, PolicyError
from policies.formats.policy.dump import dump_policy
from policies.formats.policy.lint import warnings
from policies.formats.policy.load import load_policy

seeded = settings(derandomize=True, deadline=None, max_examples=300, database=None)
EXAMPLES = [path.read_bytes() for path in sorted(Path(__file__).parents[2].glob("examples/*.yaml"))]
PIECES = [
    b"",
    *b"null ~ [] {} [ { } , : &a *a <<: !x %YAML --- - ? | ' \" # 0 -1 no \xff \x00".split(),
    b"\n",
    b"\t",
]


@pytest.mark.parametrize(
    ("text", "seconds"),
    [
        ("90s", 90),
        ("1h30m", 5400),
        ("1.1h", 3960),
        ("2w1d", 15 * 86400),
        ("250ms", 0.25),
        ("+.5s", 0.5),
        ("0", 0),
        ("0.0", 0),
    ],
)
def test_a_duration_has_its_value(text, seconds):
    assert parse_duration(text) == seconds


@pytest.mark.parametrize(
    "text", ["", "h", "1H", "1y", "1h30", "1:30", "1e3", "nan", "inf", "\u0661s", "-0", "9" * 999]
)
def test_what_is_no_duration_is_refused(text):
    with pytest.raises(ValueError, match="duration"):
        parse_duration(text)


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ("7", "7s for seconds or 7d for days"),
        ("+0.5", "0.5s for seconds or 0.5d for days"),
        ("0.0000000001", "0.0000000001s for seconds or 0.0000000001d for days"),
        ("86400", "86400s for seconds"),
    ],
)
def test_a_number_without_a_unit_is_refused_with_the_readings_that_are_valid(text, advice):
    with pytest.raises(ValueError, match=f"needs a unit; write {advice}$"):
        parse_duration(text)


@seeded
@given(st.text("0123456789.+-nsmhdwµ e", max_size=8) | st.from_regex(DURATION_PATTERN))
def test_any_text_is_a_duration_in_range_or_a_value_error(text):
    try:
        value = parse_duration(text)
    except ValueError:
        return
    assert 0 <= value <= LONGEST
    assert re.match(DURATION_PATTERN, text.strip())
    assert parse_go_duration(text) in (None, value)
    assert parse_duration(format_duration(value, exact=True)) == value


@seeded
@given(
    st.text("aZ0-_./\n", max_size=6),
    st.sampled_from(OPERATORS),
    st.lists(st.text("a-. ", max_size=2), max_size=2),
)
def test_a_valid_requirement_matches_the_opposite_of_its_negation(key, operator, values):
    requirement = Requirement(key, operator, tuple(values))
    if requirement.problem() is None:
        assert is_label_key(key)
        assert key.isprintable()
        negation = Requirement(key, OPERATORS[OPERATORS.index(operator) ^ 1], tuple(values))
        for labels in ({}, {key: ""}, {key: "a"}):
            assert requirement.matches(labels) != negation.matches(labels)


def mutants(samples, count):
    rng = random.Random(1)
    for _ in range(count):
        words = re.split(rb"(\W)", rng.choice(samples))
        for _ in range(rng.randint(1, 3)):
            words[rng.randrange(len(words))] = rng.choice(rng.choice((PIECES, words)))
        yield b"".join(words)


def test_a_damaged_policy_loads_or_is_refused():
    loaded = 0
    for data in mutants(EXAMPLES, 3000):
        try:
            policy = load_policy(data, "p")
        except PolicyError as error:
            assert 1 <= error.line <= data.count(b"\n") + 1  # noqa: PT017
            continue
        loaded += 1
        warnings(policy)
        assert load_policy(dump_policy(policy).encode(), "dump") == policy
    assert 100 < loaded < 2900


def test_a_damaged_dump_is_read_or_refused():
    samples = [
        b'{"apiVersion": "v1", "kind": "PodList", "items": [{"metadata": {"name": "a"}}, {}]} []',
        b"apiVersion: v1\nitems:\n- &a\n  metadata: {name: a, labels: {a: 1}}\n- *a\nkind: PodList\n",
    ]
    read = 0
    for data in mutants(samples, 3000):
        with contextlib.suppress(DumpError):
            read += bool(list(read_dump(data, "d")))
    assert 100 < read < 2900
