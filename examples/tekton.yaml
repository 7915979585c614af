# Clears the pods of finished TaskRuns. Each step of each pipeline keeps its last three, for their logs.
apiVersion: podsweep.io/v1
kind: CleanupPolicy
rules:
  - name: pipelines
    ownerKinds: {include: [TaskRun]}
    selector: {matchExpressions: [{key: tekton.dev/pipeline, operator: Exists}]}
    finished: {after: 1h, keepLast: 3, groupBy: [tekton.dev/pipeline, tekton.dev/pipelineTask]}
  - name: tasks
    ownerKinds: {include: [TaskRun]}
    finished: {after: 1d}
