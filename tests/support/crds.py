"""Small CRDs that stand in for those of Argo, Kubeflow and Grove."""

from pathlib import Path

import yaml

from controller.sandbox.objects import Manifest, crd, workflow_crd

_KUBEFLOW = ("PyTorchJob", "TFJob", "MPIJob", "XGBoostJob", "PaddleJob", "JAXJob")
_GROVE = ("PodCliqueSet", "PodClique", "PodCliqueScalingGroup")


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
