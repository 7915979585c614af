"""A file that holds a DeschedulerPolicy, as a CleanupPolicy with each difference as a comment."""

import math
import re
import textwrap
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from msgspec.structs import replace

from policies.base.durations import format_duration
from policies.base.selector_text import parse_selector
from policies.formats.descheduler.cadence import cadence
from policies.formats.descheduler.notes import Notes, Topic
from policies.formats.descheduler.profiles import Plugin, cleanup_plugins, read_policy
from policies.formats.descheduler.rules import Converted, Shared, rules_for
from policies.formats.descheduler.schema import CLEANUP_PLUGINS, DeschedulerPolicy
from policies.formats.descheduler.wrappers import RENDERED, Found, Search
from policies.formats.documents import LARGEST, line_of
from policies.formats.errors import PolicyError
from policies.formats.policy.dump import dump_policy
from policies.formats.policy.lint import never_claims
from policies.formats.policy.load import load_policy
from policies.formats.reader import line_at
from policies.rules.finished import Finished
from policies.rules.live import Live
from policies.spec.limits import DEFAULT_EVICTIONS, Allowance, Limits
from policies.spec.policy import KIND, Policy, Rule
from policies.spec.schedule import Schedule

_WIDTH = 100
_LONGEST_PREFIX = 24
_MOST_COMPARED = 100


class Conversion(NamedTuple):
    policy: Policy
    text: str  # loads back to `policy`
    notes: list[str]  # the differences, which `text` has as comments


def _the_one(search: Search, source: str) -> Found:
    if len(search.policies) > 1:
        first, second = (line_of(found.node) for found in search.policies[:2])
        cause = f"this is a second DeschedulerPolicy, after the one on line {first}; convert one at a time"
        raise PolicyError(source, second, cause)
    if search.policies:
        return search.policies[0]
    if KIND in search.kinds:
        raise PolicyError(source, 1, f"this is a {KIND} already")
    cause = (
        "it has no `kind: DeschedulerPolicy` and no `deschedulerPolicy`; if the chart's own policy applies"
    )
    raise PolicyError(source, 1, f"{cause}, {RENDERED}")


def _shared(
    policy: DeschedulerPolicy, found: Found, idle: str | None, schedule: Schedule | None, source: str
) -> Shared:
    try:
        nodes, exact = parse_selector(policy.node_selector)
    except ValueError as error:
        line = line_at(found.node, ("nodeSelector",), source)
        raise PolicyError(source, line, f"`nodeSelector`: {error}") from None
    inexact = None if exact else "podsweep's `nodeSelector` cannot compare with > or <"
    return Shared(
        nodes if nodes.requirements() else None, policy.grace_period_seconds, idle or inexact, schedule
    )


def _limits(policy: DeschedulerPolicy, rules: list[Rule], cycle: float, notes: Notes) -> Limits:
    allowance = Allowance(
        total=policy.max_no_of_pods_to_evict_total,
        per_namespace=policy.max_no_of_pods_to_evict_per_namespace,
        per_node=policy.max_no_of_pods_to_evict_per_node,
    )
    evicts, deletes = (any(isinstance(rule.body, kind) for rule in rules) for kind in (Live, Finished))
    if allowance == Allowance():
        if evicts:
            notes.add(
                Topic.PACE, f"descheduler had no limit; podsweep evicts {DEFAULT_EVICTIONS} pods a minute."
            )
        return Limits()
    window = format_duration(cycle)
    apart = ", and finished and live pods each get the whole allowance" if evicts and deletes else ""
    notes.add(Topic.PACE, f"limits count per {window} window instead of per cycle{apart}.")
    evictions = allowance if evicts else Allowance()
    if allowance.total is None and evicts:
        evictions = replace(allowance, total=math.ceil(DEFAULT_EVICTIONS * cycle / Limits().window))
        text = f"descheduler had no total limit; {evictions.total} in {window} is podsweep's default rate."
        notes.add(Topic.PACE, text)
    return Limits(window=cycle, evictions=evictions, deletions=allowance if deletes else Allowance())


def _policy(limits: Limits) -> Policy:
    return Policy(api_version="podsweep.io/v1", kind="CleanupPolicy", limits=limits, rules=())


def _of_use(rules: Iterable[Converted], notes: Notes) -> list[Converted]:
    """Without those that could claim no pod. None of these rules holds one, so the outcome is the same."""
    kept: list[Converted] = []
    for each in rules:
        earlier = tuple(other.rule for other in kept[:_MOST_COMPARED])
        if why := next(never_claims(each.rule, earlier, _policy(Limits())), None):
            notes.add(Topic.SKIPPED, f"a rule {each.rule.name} would never claim a pod: {why}.")
        else:
            kept.append(each)
    return kept


def _prefixed(plugins: list[Plugin]) -> Iterator[tuple[Plugin, str]]:
    """Each plugin with what its rules' names start with: its profile, if there are several."""
    several = len({plugin.profile for plugin in plugins}) > 1
    taken: set[tuple[str, str]] = set()
    for plugin in plugins:
        words = re.findall("[a-z0-9]+", plugin.profile.lower()[:_LONGEST_PREFIX]) if several else []
        prefix = "".join(f"{word}-" for word in words)
        if (plugin.name, prefix) in taken:
            prefix = f"{prefix}{len(taken)}."
        taken.add((plugin.name, prefix))
        yield plugin, prefix


def _comment(text: str, *, hanging: str = "") -> str:
    lines = textwrap.wrap(text, _WIDTH, subsequent_indent=hanging, break_on_hyphens=False)
    return "".join(f"# {line}\n" for line in lines)


def _pieces(limits: Limits, rules: list[Converted], notes: list[str]) -> Iterator[str]:
    yield "# Converted from a DeschedulerPolicy. Try it with `podsweep plan` before you run it.\n#\n"
    yield from (_comment(note, hanging="  ") for note in notes)
    head = dump_policy(_policy(limits))
    yield head.replace("rules: []", "rules:") if rules else head
    for rule, comment in rules:
        yield "\n" + textwrap.indent(_comment(comment) + dump_policy(rule), "  ")


def _convert(search: Search, source: str, *, annotated: bool = False) -> Conversion:
    found, notes = _the_one(search, source), Notes()
    policy = read_policy(found, source, notes)
    cycle, schedule = cadence(search.runs, source, notes)
    shared = _shared(policy, found, search.idle, schedule, source)
    plugins = cleanup_plugins(policy, found.node, source, notes)
    rules = _of_use(
        (
            each
            for plugin, prefix in _prefixed(plugins)
            for each in rules_for(plugin, prefix, shared, notes, annotated=annotated)
        ),
        notes,
    )
    if rules:
        notes.add(
            Topic.MORE, "a one-node cluster is cleaned too; descheduler needs two Ready nodes in scope."
        )
    elif not plugins:
        notes.add(Topic.CHECK, f"there are no rules, since it enables none of {', '.join(CLEANUP_PLUGINS)}.")
    for key in found.more_values:
        notes.add(Topic.CHECK, f"`{key}` may change the policy, and was not read. If it does, {RENDERED}.")
    if policy.eviction_failure_event_notification:
        notes.add(Topic.IGNORED, "`evictionFailureEventNotification`; refusals are in the log and metrics.")
    limits = _limits(policy, [each.rule for each in rules], cycle, notes)

    pieces, size = [], 0
    for piece in _pieces(limits, rules, notes.lines()):
        pieces.append(piece)
        if (size := size + len(piece)) > LARGEST:
            break  # loading refuses it
    text = "".join(pieces)
    try:
        return Conversion(load_policy(text.encode(), source), text, notes.lines())
    except PolicyError as error:
        raise PolicyError(source, line_of(found.node), f"it gives no valid {KIND}: {error.cause}") from None


def convert(data: bytes, source: str, *, annotated: bool = False) -> Conversion:
    """`source` names the file in messages, and `annotated` asks for each rule's twin. Raises PolicyError."""
    return _convert(Search(data, source), source, annotated=annotated)


def load_any(data: bytes, source: str) -> tuple[Policy, list[str]]:
    """A CleanupPolicy as it is, or a DeschedulerPolicy converted, with its notes. Raises PolicyError."""
    try:
        return load_policy(data, source), []
    except PolicyError:
        search = Search(data, source)
        if KIND in search.kinds or not search.policies:
            raise
    conversion = _convert(search, source)
    return conversion.policy, conversion.notes
