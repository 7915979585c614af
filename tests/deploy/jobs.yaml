# `rbac.jobs` grants what this policy needs.
apiVersion: podsweep.io/v1
kind: CleanupPolicy
rules:
  - name: cannot-start
    live: {states: [ImagePullBackOff], failJob: true}
  - name: old-runs
    jobs: {kinds: [Job, Workflow, PyTorchJob, TFJob, XGBoostJob, PaddleJob, JAXJob, MPIJob], after: 7d}
