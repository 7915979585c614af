# Clears what spot reclaims, node shutdowns and evictions leave behind. A pod that handles SIGTERM ends as
# Succeeded and may have no reason, so the first rule goes by the owner, and the second by the condition.
apiVersion: podsweep.io/v1
kind: CleanupPolicy
rules:
  # These pods never end by themselves, and have been replaced.
  - name: replaced
    ownerKinds: {include: [ReplicaSet, ReplicationController, DaemonSet]}
    finished: {after: 10m}
  - name: disrupted
    finished:
      conditions: [{type: DisruptionTarget, status: "True"}]
      after: 1h
  # The kubelet refused these after a reboot, or stopped them without that condition.
  - name: turned-away
    finished: {reasons: [NodeShutdown, Terminated, NodeAffinity, UnexpectedAdmissionError], after: 1h}
