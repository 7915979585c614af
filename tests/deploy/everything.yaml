# The chart grants what this policy needs. It uses every rule kind, key, condition, protection and kind of gang.
apiVersion: podsweep.io/v1
kind: CleanupPolicy
overrides: {from: [pod, owner, namespace]}
rules:
  - name: scope
    dryRun: true
    notice: 1h
    namespaces: {include: [a]}
    ownerKinds: {include: [Job]}
    selector: {matchLabels: {a: b}}
    annotationSelector: {matchLabels: {a: b}}
    namespaceSelector: {matchLabels: {a: b}}
    nodeSelector: {matchLabels: {a: b}}
    finished: {after: 1h}
  - name: protections
    protect: [statefulSet, ownerless, pvc, resourceClaims, withoutPDB]
    priorityThreshold: a-class
    storageClasses: [a-class]
    minReplicas: 2
    minPodAge: 1h
    when: "true"
    schedule: {cron: "@daily", for: 1h}
    live: {age: 1h}
  - name: conditions
    unprotect: [daemonSet]
    live:
      phases: [Running]
      reasons: [Error]
      states: [CrashLoopBackOff]
      exitCodes: [1]
      conditions: [{type: Ready}]
      restarts: 1
      scheduled: true
      nodeReady: true
  - {name: argo, argo: {}}
  - {name: kubeflow, kubeflow: {}}
  - {name: finished, finished: {after: 1h, keepLast: 1}}
  - name: gang
    gang: {kinds: [grove, leaderWorkerSet, volcano, coscheduling, label], label: gang}
  - {name: keep, keep: {}}
