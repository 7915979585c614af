# Clears Spark's pods. An executor waits for its driver, and a driver for its SparkApplication.
apiVersion: podsweep.io/v1
kind: CleanupPolicy
rules:
  - name: executors
    selector: {matchLabels: {spark-role: executor}}
    finished: {after: 10m}
  # Each scheduled application keeps the logs of its last three runs.
  - name: scheduled-drivers
    selector:
      matchLabels: {spark-role: driver}
      matchExpressions: [{key: sparkoperator.k8s.io/scheduled-app-name, operator: Exists}]
    finished: {after: 1h, keepLast: 3, groupBy: [sparkoperator.k8s.io/scheduled-app-name]}
  # Those of spark-submit have no owner.
  - name: drivers
    selector: {matchLabels: {spark-role: driver}}
    unprotect: [bare]
    finished: {after: 1d}
