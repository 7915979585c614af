"""Small CRDs that stand in for those of Argo, Kubeflow and Grove."""

from pathlib import Path

import yaml

from tests.support.objects import Manifest, manifest

_KUBEFLOW = ("PyTorchJob", "TFJob", "MPIJob", "XGBoostJob", "PaddleJob", "JAXJob")
_GROVE = ("PodCliqueSet", "PodClique", "PodCliqueScalingGroup")


def crd(
    group: str,
    kind: str,
    version: str = "v1",
    *,
    plural: str | None = None,
    status: bool = True,
) -> Manifest:
    """A CRD that keeps every field. `status` gives it the status subresource."""
    plural = plural or f"{kind.lower()}s"
    served = {
        "name": version,
        "served": True,
        "storage": True,
        "schema": {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}},
        "subresources": {"status": {}} if status else {},
    }
    spec = {
        "group": group,
        "names": {"kind": kind, "plural": plural},
        "scope": "Namespaced",
        "versions": [served],
    }
    return manifest("apiextensions.k8s.io/v1", "CustomResourceDefinition", f"{plural}.{group}", spec=spec)


def workflow_crd() -> Manifest:
    return crd("argoproj.io", "Workflow", "v1alpha1", status=False)


def standard_crds(real: Path | None = None) -> list[Manifest]:
    """The kinds that podsweep knows. CRDs in the folder `real` replace those of the same name."""
    own = [
        workflow_crd(),
        *(crd("kubeflow.org", kind) for kind in _KUBEFLOW),
        *(crd("grove.io", kind, "v1alpha1") for kind in _GROVE),
    ]
    files = [path for path in real.iterdir() if path.suffix == ".yaml"] if real else []
    found = {
        document["metadata"]["name"]: document
        for path in files
        for document in yaml.load_all(path.read_bytes(), yaml.CSafeLoader)
        if document
    }
    return [found.get(each["metadata"]["name"], each) for each in own]
