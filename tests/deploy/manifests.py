"""The chart's RBAC rules and the plain manifests. Run as a module, it writes them."""

import re
from pathlib import Path

import yaml

from controller.install.permissions import Install, permissions
from controller.install.roles import rules
from controller.settings import ConfigMapName
from policies.formats.policy.load import load_policy
from tests.deploy.chart import CHART, render_text
from tests.deploy.tools import ROOT

MANIFESTS = ROOT / "deploy" / "manifests"
MODES = ("dry-run", "enforce")
RULES = CHART / "files" / "rules.yaml"
# The chart grants what these policies need. Any key but `default` is the path of the value that turns it on.
GRANTED = {
    "default": Path(__file__).with_name("everything.yaml"),
    "archive.url": Path(__file__).with_name("archiving.yaml"),
    "rbac.jobs": Path(__file__).with_name("jobs.yaml"),
    "rbac.forceDelete": Path(__file__).with_name("force-delete.yaml"),
}

_HEADER = """\
# Written by `make manifests`, from what the rule kinds declare. The chart puts the release's name for NAME.
# `cluster` has the kinds with no namespace. `pods`, `policy` and `state` stand for the namespaces of those.
"""


def read_policy(path):
    return load_policy(path.read_bytes(), path.name)


def _needed(path, *, writes):
    config_map = ConfigMapName("policy", "NAME-policy")
    return set(permissions(Install(read_policy(path), config_map, ["pods"], "state", "NAME", writes, True)))


def _by_place(granted):
    places = sorted({each.namespace for each in granted})
    return {
        place or "cluster": rules(each for each in granted if each.namespace == place) for place in places
    }


def chart_rules(policies=GRANTED):
    groups = {}
    for switch, path in policies.items():
        by_default = set() if switch == "default" else _needed(policies["default"], writes=True)
        always, enforcing = (_needed(path, writes=writes) - by_default for writes in (False, True))
        groups[switch] = {"always": _by_place(always), "enforce": _by_place(enforcing - always)}
    return _HEADER + yaml.safe_dump(groups, sort_keys=False, default_flow_style=None, width=120)


def rendered(mode):
    text = re.sub(r"\n\s*\n", "\n", render_text(enforce=mode == "enforce"))
    return f"# Rendered from deploy/chart by `make manifests`.\n{text}"


if __name__ == "__main__":
    RULES.write_text(chart_rules())
    for each in MODES:
        (MANIFESTS / each / "podsweep.yaml").write_text(rendered(each))
