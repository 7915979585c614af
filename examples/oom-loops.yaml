# Evicts pods that keep running out of memory, so that they start afresh, perhaps on another node.
# If their replacements fail too, evictions back off: then raise the limit.
apiVersion: podsweep.io/v1
kind: CleanupPolicy
limits:
  evictions: {total: 5, perNode: 1}
rules:
  - name: oom-loops
    live: {reasons: [OOMKilled], restarts: 5, after: 15m}
