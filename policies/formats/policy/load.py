"""Finds the one policy in a file, reads it and checks it."""

from collections.abc import Iterator

import yaml

from policies.base.text import near_miss, quoted
from policies.formats.documents import MOST_EMBEDDED, documents, embedded, line_of
from policies.formats.errors import PolicyError
from policies.formats.policy.checks import problems
from policies.formats.policy.nulls import policy_nulls
from policies.formats.policy.written import WrittenPolicy, from_written, kind_problems
from policies.formats.reader import entries, line_at, read
from policies.spec.policy import API_VERSION, KIND, Policy
from policies.spec.problems import Problems

CONFIGMAP_KEY = "policy.yaml"


def _child(node: yaml.Node | None, key: str, source: str) -> yaml.Node | None:
    entry = entries(node, source).get(key) if isinstance(node, yaml.MappingNode) else None
    return entry.value if entry else None


def _text(node: yaml.Node, key: str, source: str) -> str:
    child = _child(node, key, source)
    return str(child.value) if isinstance(child, yaml.ScalarNode) else ""


def _listed(nodes: list[yaml.Node], source: str) -> Iterator[yaml.Node]:
    for node in nodes:
        items = _child(node, "items", source) if _text(node, "kind", source) == "List" else None
        yield from items.value if isinstance(items, yaml.SequenceNode) else [node]


def _objects(data: bytes, source: str) -> Iterator[tuple[str, yaml.Node]]:
    """Each object in a file with its kind. A List gives its items, and a ConfigMap its policy.yaml."""
    unwrapped = 0
    for node in _listed(documents(data, source), source):
        kind = _text(node, "kind", source)
        text = _child(_child(node, "data", source), CONFIGMAP_KEY, source) if kind == "ConfigMap" else None
        if text is None:
            yield kind, node
            continue
        if (unwrapped := unwrapped + 1) > MOST_EMBEDDED:
            raise PolicyError(source, line_of(node), f"too many ConfigMaps have the key {CONFIGMAP_KEY}")
        yield from ((_text(inner, "kind", source), inner) for inner in embedded(text, source))


def _no_policy(found: list[tuple[str, yaml.Node]], source: str) -> PolicyError:
    if not found:
        return PolicyError(source, 1, f"it is empty; a policy starts with `apiVersion: {API_VERSION}`")
    first_of = dict(reversed(found))
    if node := first_of.get("DeschedulerPolicy"):
        cause = f"this is a DeschedulerPolicy; `podsweep convert` prints it as a {KIND}"
        return PolicyError(source, line_at(node, ("kind",), source), cause)
    if node := first_of.get("ConfigMap"):
        return PolicyError(source, line_of(node), f"the ConfigMap has no key {CONFIGMAP_KEY} in `data`")
    kind, node = found[0]
    advice = near_miss(kind, [KIND]) or f"it must be {KIND}"
    cause = f"there is no policy here: the kind is {quoted(kind)}; {advice}"
    return PolicyError(source, line_at(node, ("kind",), source), cause)


def _find(data: bytes, source: str) -> yaml.Node:
    found = list(_objects(data, source))
    policies = [
        node
        for kind, node in found
        if kind == KIND or _text(node, "apiVersion", source).startswith("podsweep.io/")
    ]
    for kind, node in found:
        # Skipping it could drop the half of a policy that a stray `---` cut off.
        if not kind and node not in policies:
            entries(node, source, "a policy")
            cause = (
                f"this document has no `kind`; a policy has `apiVersion: {API_VERSION}` and `kind: {KIND}`"
            )
            raise PolicyError(source, line_of(node), cause + (", and no `---` inside" if policies else ""))
    if not policies:
        raise _no_policy(found, source)
    if len(policies) > 1:
        cause = f"this is a second policy, after the one on line {line_of(policies[0])}; merge their rules"
        raise PolicyError(source, line_of(policies[1]), cause)
    return policies[0]


def load_policy(data: bytes, source: str) -> Policy:
    """`source` names the file in messages. Raises PolicyError, and nothing else."""
    node = _find(data, source)

    def refuse(found: Problems) -> None:
        for path, cause in found:
            raise PolicyError(source, line_at(node, path, source), cause)

    written = read(node, WrittenPolicy, source, what="the policy", nulls=policy_nulls)
    refuse(kind_problems(written))
    policy = from_written(written)
    refuse(problems(policy))
    return policy
