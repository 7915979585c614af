# false: the chart renders nothing. It also serves as a parent chart's `condition`.
enabled: true

# NAME, which names every object, the Lease, the state record and the label on claimed pods. An upgrade cannot change it.
nameOverride: ""  # in place of the word podsweep
fullnameOverride: ""  # all of it
# On every object and on the pods, but in no selector.
commonLabels: {}

# No image is published: build one from the Dockerfile, push it to your registry, and name it here.
image:
  repository: ""
  tag: ""  # the chart's appVersion by default
  digest: ""  # sha256:...; wins over the tag
  pullPolicy: IfNotPresent
imagePullSecrets: []

# false: a dry run, whose ServiceAccount may not change or delete any pod.
enforce: false

# The namespaces to look after, each with its own Role. None means the whole cluster.
namespaces: []

# Where the Lease and the gang records are. By default the chart creates NAME-state. One named here must exist.
# In the release's own namespace no gang record may be written, so no gang is terminated.
stateNamespace: ""

# The policy, as text: --set-file policy=policy.yaml. Helm would merge a map with this default, and drop or
# retype some of its values, either of which could widen a deletion.
policy: |
  apiVersion: podsweep.io/v1
  kind: CleanupPolicy
  rules:
    # Does what each workflow's podGC asks for.
    - name: argo
      argo: {}
    # Does what each finished training job's cleanPodPolicy asks for.
    - name: kubeflow
      kubeflow: {}
    # Evicted and otherwise dead pods that their controller has replaced.
    - name: replaced
      ownerKinds: {include: [ReplicaSet, ReplicationController, DaemonSet]}
      notice: 1h
      finished: {after: 24h}
    # Failed pods stay for their logs, and so does every pod of a Job that still runs.
    - name: succeeded-jobs
      ownerKinds: {include: [Job]}
      protect: [activeOwner]
      notice: 1h
      finished: {phases: [Succeeded], after: 7d}

# The roles cover every rule kind and built-in owner, whatever the policy says.
rbac:
  # false: no roles. `podsweep rbac` prints the exact ones for a policy.
  create: true
  # Reads of the kinds under `owners`: {apiGroups: [example.com], resources: [builds], verbs: [get, list, watch]}
  extraRules: []
  # Lets a release with `namespaces` read nodes, namespaces and PriorityClasses, through a ClusterRole.
  clusterReads: false
  # For `jobs` rules and `failJob`: to label, delete and fail Jobs, Workflows and training jobs.
  jobs: false
  # For `terminating` rules: to read nodes' Leases and set pods to Failed. With `namespaces`, add `clusterReads`.
  forceDelete: false

# Where a policy with `archive: true` stores pods. Only with a `url` may podsweep read logs.
archive:
  url: ""  # s3://BUCKET/PREFIX, gs://... or az://...; or a folder such as /archive, with `claimName`
  # A Secret whose keys become environment variables, such as AWS_ACCESS_KEY_ID and AWS_REGION.
  secretName: ""
  # For a folder: a PersistentVolumeClaim that every replica can mount there.
  claimName: ""

serviceAccount:
  create: true  # false: use the account `name`, which must exist
  name: ""  # NAME by default. Not `default`, which would give other pods podsweep's permissions.
  automount: true  # for other pods of this account; podsweep's own always mount the token
  labels: {}
  annotations: {}  # for workload identity, such as eks.amazonaws.com/role-arn

qps: 100  # writes a second; 0 for no limit
workers: 32  # writes in flight

replicas: 2  # one leads, and the others keep their caches warm
resources:
  requests: {cpu: 50m, memory: 128Mi}
  # No CPU limit: a throttled leader can lose its Lease while it lists pods.
  limits: {memory: 1Gi}

podDisruptionBudget:
  enabled: true
  # A stop loses no work, so no drain waits. With 1, a drain waits until the other replica is ready.
  maxUnavailable: 100%

# Set the IDs to null where the platform assigns them, as OpenShift does.
runAsUser: 65532
runAsGroup: 65532

# As in a pod's spec. Proxies and certificate authorities go here.
extraEnv: []
extraEnvFrom: []
extraVolumes: []
extraVolumeMounts: []

podLabels: {}
podAnnotations: {}
priorityClassName: ""
nodeSelector: {}
tolerations: []
affinity: {}

# These two need the Prometheus Operator's CRDs. `labels` are those that your Prometheus selects by.
serviceMonitor:
  enabled: false
  interval: 30s
  labels: {}
prometheusRule:
  enabled: false
  labels: {}

# A ConfigMap for Grafana's dashboard sidecar.
dashboard:
  enabled: false
  labels: {grafana_dashboard: "1"}
