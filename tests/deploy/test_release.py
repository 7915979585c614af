"""The release workflow, as far as it goes without GitHub or a registry."""

import os
import shutil

import pytest
import yaml

from tests.deploy.chart import CHART, one, render
from tests.deploy.tools import ROOT, program, run

WORKFLOW = ROOT / ".github" / "workflows" / "release.yaml"
STEPS = {
    step.get("name"): step
    for job in yaml.safe_load(WORKFLOW.read_text())["jobs"].values()
    for step in job["steps"]
}
VERSION = yaml.safe_load((CHART / "Chart.yaml").read_text())["version"]


def run_step(name, folder, **env):
    path = f"{program('helm').parent}{os.pathsep}{os.environ['PATH']}"
    run("bash", "-ec", STEPS[name]["run"], cwd=folder, env=os.environ | env | {"PATH": path})


def test_actionlint_accepts_the_workflow():
    run(program("actionlint"), WORKFLOW)


def test_only_the_tag_of_this_version_is_released():
    run_step("Compare the tag with the versions", ROOT, GITHUB_REF_NAME=f"v{VERSION}")
    with pytest.raises(AssertionError, match="failed"):
        run_step("Compare the tag with the versions", ROOT, GITHUB_REF_NAME=f"v{VERSION}0")


def test_the_published_chart_names_the_published_image_and_itself(tmp_path):
    chart, names = shutil.copytree(CHART, tmp_path / "deploy" / "chart"), tmp_path / "names"
    run_step(
        "Name the image and the chart",
        tmp_path,
        GITHUB_ENV=str(names),
        GITHUB_REF_NAME=f"v{VERSION}",
        GITHUB_REPOSITORY="Acme/Podsweep",
        GITHUB_REPOSITORY_OWNER="Acme",
    )
    run_step("Package the chart", tmp_path, **dict(line.split("=") for line in names.read_text().split()))
    manifests = render(chart=tmp_path / f"podsweep-{VERSION}.tgz", image={})
    (container,) = one(manifests, "Deployment")["spec"]["template"]["spec"]["containers"]
    assert container["image"] == f"ghcr.io/acme/podsweep:{VERSION}"
    notes = (chart / "templates" / "NOTES.txt").read_text()
    assert f" oci://ghcr.io/acme/charts/podsweep --version {VERSION} " in notes
