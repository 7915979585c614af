"""The chart, rendered without a cluster."""

import json

import yaml

from tests.deploy.tools import ROOT, program, run

CHART = ROOT / "deploy" / "chart"
# Nobody can register a name under .invalid.
IMAGE = "registry.invalid/podsweep"


def policy_text(*rules, **keys):
    named = [{"name": f"rule-{number}"} | rule for number, rule in enumerate(rules)]
    header = {"apiVersion": "podsweep.io/v1", "kind": "CleanupPolicy"}
    return yaml.safe_dump(header | keys | {"rules": named}, sort_keys=False)


def helm(*args, chart=CHART, **values):
    given = json.dumps({"image": {"repository": IMAGE}} | values)
    return run(program("helm"), *args, chart, "--values=-", stdin=given)


def render_text(release="podsweep", **values):
    return helm("template", "--namespace=podsweep", release, **values)


def render(release="podsweep", **values):
    return list(filter(None, yaml.safe_load_all(render_text(release, **values))))


def one(manifests, kind, suffix=""):
    (found,) = (m for m in manifests if m["kind"] == kind and m["metadata"]["name"].endswith(suffix))
    return found
