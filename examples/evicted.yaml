# Clears pods that a node evicted under pressure. Each owner keeps its newest one, and never more than ten.
# For those that handled the signal and exited 0, see lost-to-nodes.yaml.
apiVersion: podsweep.io/v1
kind: CleanupPolicy
rules:
  - name: evicted
    finished: {phases: [Failed], reasons: [Evicted], after: 10m, keepLast: 1, keepAtMost: 10}
