# Clears the pods that Airflow has finished with and kept. Each task keeps its last failure.
apiVersion: podsweep.io/v1
kind: CleanupPolicy
rules:
  - name: failed-tasks
    selector: &tasks {matchExpressions: [{key: dag_id, operator: Exists}]}
    finished: {phases: [Failed], after: 1d, keepLast: 1, groupBy: [dag_id, task_id]}
  - name: tasks
    selector: *tasks
    finished: {after: 1h}
