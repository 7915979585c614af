# `rbac.forceDelete` grants what this policy needs.
apiVersion: podsweep.io/v1
kind: CleanupPolicy
rules:
  - {name: lost-nodes, terminating: {}}
