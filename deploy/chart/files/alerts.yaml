# A Prometheus rule file. It takes every job with "podsweep" in its name for one release of podsweep.
# Every replica counts the pods, so those gauges are read from the leader alone.
groups:
  - name: podsweep
    rules:
      - alert: PodsweepDown
        expr: max by (job) (up{job=~".*podsweep.*"}) == 0 or absent(up{job=~".*podsweep.*"})
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: No replica of podsweep can be scraped.
          action: Run `kubectl describe` on its pods. A failed start names the bad policy or the missing permission.

      - alert: PodsweepNoLeader
        expr: max by (job) (leader_election_master_status{job=~".*podsweep.*"}) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: No replica holds the Lease, so nothing is cleaned up.
          action: Find "lease unavailable" in the log, and check that the state namespace exists.

      - alert: PodsweepPolicyRefused
        expr: min by (job) (podsweep_policy_reload_success{job=~".*podsweep.*"}) == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: The policy was refused. The last good one is in force, but a restarted pod will not start.
          action: Mend the line that the PolicyRefused Event names, or roll the change back.

      - alert: PodsweepBrake
        expr: |-
          max by (job, brake) (
            podsweep_brake{job=~".*podsweep.*"} and on (job, instance) leader_election_master_status == 1
          ) == 1
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "The {{ $labels.brake }} brake holds podsweep back."
          action: For `outage`, bring the nodes back. For `widening`, revert the edit, or add the `approve` line from the WideningBrake Event.

      - alert: PodsweepPaused
        expr: max by (job) (podsweep_mode{job=~".*podsweep.*", mode="paused"}) == 1
        for: 4h
        labels: {severity: warning}
        annotations:
          summary: podsweep has been paused for four hours.
          action: Take `podsweep.io/paused` off the policy's ConfigMap, or `paused` out of the policy.

      # The latest 10 minutes, against the average for as long over the day before.
      - alert: PodsweepRemovalSpike
        expr: |-
          sum by (job) (increase(podsweep_writes_total{job=~".*podsweep.*", write=~"delete|evict", result="ok"}[10m]))
          > 500 + 10 * (
            sum by (job) (increase(podsweep_writes_total{job=~".*podsweep.*", write=~"delete|evict", result="ok"}[1d] offset 10m)) / 144
            or 0 * sum by (job) (up{job=~".*podsweep.*"})
          )
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: podsweep is removing over ten times as much as usual.
          action: See the dashboard for the rule and namespace. If it is not meant, pause podsweep.

      # Not "forbidden": podsweep also tries to watch owners of unknown kinds, and does well without them.
      - alert: PodsweepCacheStale
        expr: max by (job, kind) (podsweep_watches{job=~".*podsweep.*", state=~"loading|stale"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The {{ $labels.kind }} cache is not current, so the pods that depend on it stay."
          action: Find "watch interrupted" in the log, and check the API server and any conversion webhook of that kind.

      - alert: PodsweepNamespaceForbidden
        expr: max by (job) (podsweep_watches{job=~".*podsweep.*", kind="Pod", state="forbidden"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: podsweep may not read the pods of a namespace that it was given.
          action: Find "watch interrupted" in the log. Restore the namespace's Role, or take it out of `namespaces`.

      - alert: PodsweepCannotRead
        expr: |-
          max by (job, rule) (
            podsweep_pods_held{job=~".*podsweep.*", reason="unreadable"}
            and on (job, instance) leader_election_master_status == 1
          ) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Rule {{ $labels.rule }} holds pods because something that it needs cannot be read."
          action: Run `podsweep check`. After an edit of the ConfigMap by hand, upgrade the release with that policy.

      - alert: PodsweepWritesRefused
        expr: |-
          max by (job, rule) (
            podsweep_pods_held{job=~".*podsweep.*", reason="refused"}
            and on (job, instance) leader_election_master_status == 1
          ) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The API server keeps refusing the writes of rule {{ $labels.rule }}."
          action: Run `podsweep check`. The log's `error` field names the permission or the admission webhook.

      - alert: PodsweepArchiveFailing
        expr: |-
          max by (job, rule) (
            podsweep_pods_held{job=~".*podsweep.*", reason="archive"}
            and on (job, instance) leader_election_master_status == 1
          ) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "Rule {{ $labels.rule }} holds pods that are not in the archive."
          action: Find "the archive fails" in the log, and mend the store or the permission that it names.

      - alert: PodsweepApiErrors
        expr: |-
          sum by (job) (rate(rest_client_requests_total{job=~".*podsweep.*", code=~"5..|429|<error>"}[5m]))
          / sum by (job) (rate(rest_client_requests_total{job=~".*podsweep.*"}[5m])) > 0.1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Over a tenth of podsweep's API requests fail.
          action: Check the API server. If it answers 429, give podsweep's priority level more seats.

      - alert: PodsweepBacklog
        expr: |-
          max by (job) (
            workqueue_depth{job=~".*podsweep.*", name="pods-writes"}
            and on (job, instance) leader_election_master_status == 1
          ) > 1000
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: Over 1,000 writes have been queued for an hour.
          action: Raise `qps` if the API server has room, or halve the writes by setting `labelOverdue` to false.

      - alert: PodsweepEvictionsStuck
        expr: |-
          max by (job, rule, reason) (
            podsweep_pods_held{job=~".*podsweep.*", reason=~"disruption-budget|evicting-does-not-help"}
            and on (job, instance) leader_election_master_status == 1
          ) > 0
        for: 1h
        labels: {severity: info}
        annotations:
          summary: "Rule {{ $labels.rule }} has held pods back for an hour: {{ $labels.reason }}."
          action: Find the pods with `podsweep plan` and its `--state-namespace`, and have their owners mend the workload or its budget.

      - alert: PodsweepGangStuck
        expr: |-
          max by (job, rule, reason) (
            podsweep_gangs_stuck{job=~".*podsweep.*", reason=~"strikes|spent|held|denied|malformed|archive"}
            and on (job, instance) leader_election_master_status == 1
          ) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "Rule {{ $labels.rule }} leaves a broken gang alone: {{ $labels.reason }}."
          action: Find "broken gang left alone" in the log, then free room for that gang or scale it down.
