# Evicts pods that hold a GPU and have not been Ready for an hour.
apiVersion: podsweep.io/v1
kind: CleanupPolicy
rules:
  - name: idle-gpus
    when: >-
      object.spec.containers.exists(c, has(c.resources.limits) && 'nvidia.com/gpu' in c.resources.limits)
    unprotect: [localStorage]
    live:
      conditions: [{type: Ready, status: "False", for: 1h}]
      phases: [Running]
