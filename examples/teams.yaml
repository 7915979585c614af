# Clears the teams' Job pods, but for audits. Failed pods stay longer, for their logs.
# Each team can set podsweep.io/ttl or podsweep.io/keep on a pod, a Job, a CronJob or its namespace.
apiVersion: podsweep.io/v1
kind: CleanupPolicy
namespaces: {include: ["team-*"]}
overrides: {from: [pod, owner, namespace], maxTTL: 30d}
rules:
  - name: audits
    selector: {matchLabels: {purpose: audit}}
    keep: {}
  - name: failed-jobs
    ownerKinds: {include: [Job]}
    notice: 1h
    finished: {phases: [Failed], after: 3d, keepLast: 1}
  - name: jobs
    ownerKinds: {include: [Job]}
    finished: {after: 1h, keepAtMost: 50}
