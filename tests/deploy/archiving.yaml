# With `archive.url`, the chart also grants what this policy needs.
apiVersion: podsweep.io/v1
kind: CleanupPolicy
rules:
  - {name: finished, archive: true, finished: {after: 1h}}
