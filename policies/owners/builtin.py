"""The owners that podsweep knows without being told, in the form of the policy's `owners`."""

from policies.base.selectors import Requirement, Selector
from policies.records.pod import FINISHED_PHASES
from policies.spec.policy import DoneWhen, OwnerCondition, OwnerEntry

BUILT_IN = (
    OwnerEntry(group="apps", kind="ReplicaSet", done_when="always"),
    OwnerEntry(group="apps", kind="DaemonSet", done_when="always"),
    OwnerEntry(group="apps", kind="StatefulSet", done_when="always"),
    OwnerEntry(group="", kind="ReplicationController", done_when="always"),
    OwnerEntry(group="grove.io", kind="PodClique", done_when="always"),
    OwnerEntry(group="", kind="Pod", done_when=DoneWhen(field="status.phase", values=FINISHED_PHASES)),
    OwnerEntry(
        group="tekton.dev",
        kind="TaskRun",
        done_when=DoneWhen(conditions=(OwnerCondition(type="Succeeded", status=("True", "False")),)),
    ),
    OwnerEntry(
        group="sparkoperator.k8s.io",
        kind="SparkApplication",
        done_when=DoneWhen(field="status.applicationState.state", values=("COMPLETED", "FAILED")),
    ),
    # Not Aborted: such a job can be resumed.
    OwnerEntry(
        group="batch.volcano.sh",
        kind="Job",
        done_when=DoneWhen(field="status.state.phase", values=("Completed", "Failed", "Terminated")),
    ),
    # Airflow's SparkKubernetesOperator submits the application again if it does not find the driver.
    OwnerEntry(
        selector=Selector(
            {"spark_kubernetes_operator": "True"}, (Requirement("spark-role", "NotIn", ("executor",)),)
        ),
        done_when=DoneWhen(pod_labels={"already_checked": "True"}),
    ),
    # Airflow's KubernetesPodOperator, then its KubernetesExecutor. Neither sets an owner reference.
    OwnerEntry(
        selector=Selector({"kubernetes_pod_operator": "True"}),
        done_when=DoneWhen(pod_labels={"already_checked": "True"}),
    ),
    OwnerEntry(
        selector=Selector(match_expressions=(Requirement("airflow-worker", "Exists"),)),
        done_when=DoneWhen(pod_labels={"airflow_executor_done": "True"}),
    ),
)
