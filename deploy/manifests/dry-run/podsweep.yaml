# Rendered from deploy/chart by `make manifests`.
---
# Source: podsweep/templates/state-namespace.yaml
apiVersion: v1
kind: Namespace
metadata:
  name: podsweep-state
  labels:
    app.kubernetes.io/name: podsweep
    app.kubernetes.io/instance: "podsweep"
    pod-security.kubernetes.io/enforce: restricted
---
# Source: podsweep/templates/disruption-budget.yaml
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: podsweep
  namespace: "podsweep"
  labels:
    app.kubernetes.io/instance: podsweep
    app.kubernetes.io/name: podsweep
spec:
  maxUnavailable: 100%
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: podsweep
      app.kubernetes.io/instance: "podsweep"
---
# Source: podsweep/templates/rbac.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: podsweep
  namespace: "podsweep"
  labels:
    app.kubernetes.io/instance: podsweep
    app.kubernetes.io/name: podsweep
---
# Source: podsweep/templates/policy.yaml
apiVersion: v1
kind: ConfigMap
metadata:
  name: podsweep-policy
  namespace: "podsweep"
  labels:
    app.kubernetes.io/instance: podsweep
    app.kubernetes.io/name: podsweep
data:
  policy.yaml: |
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
---
# Source: podsweep/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    app.kubernetes.io/instance: podsweep
    app.kubernetes.io/name: podsweep
  name: podsweep
rules:
  - apiGroups:
    - ""
    resources:
    - namespaces
    - nodes
    verbs:
    - list
    - watch
  - apiGroups:
    - scheduling.k8s.io
    resources:
    - priorityclasses
    verbs:
    - list
    - watch
  - apiGroups:
    - ""
    resources:
    - persistentvolumeclaims
    - services
    verbs:
    - list
    - watch
  - apiGroups:
    - ""
    resources:
    - pods
    - replicationcontrollers
    verbs:
    - get
    - list
    - watch
  - apiGroups:
    - apps
    resources:
    - daemonsets
    - deployments
    - replicasets
    - statefulsets
    verbs:
    - get
    - list
    - watch
  - apiGroups:
    - argoproj.io
    resources:
    - cronworkflows
    - workflows
    verbs:
    - get
    - list
    - watch
  - apiGroups:
    - batch
    resources:
    - cronjobs
    - jobs
    verbs:
    - get
    - list
    - watch
  - apiGroups:
    - batch.volcano.sh
    resources:
    - jobs
    verbs:
    - get
    - list
    - watch
  - apiGroups:
    - grove.io
    resources:
    - podcliques
    - podcliquescalinggroups
    - podcliquesets
    verbs:
    - get
    - list
    - watch
  - apiGroups:
    - jobset.x-k8s.io
    resources:
    - jobsets
    verbs:
    - get
    - list
    - watch
  - apiGroups:
    - kubeflow.org
    resources:
    - jaxjobs
    - mpijobs
    - paddlejobs
    - pytorchjobs
    - tfjobs
    - xgboostjobs
    verbs:
    - get
    - list
    - watch
  - apiGroups:
    - leaderworkerset.x-k8s.io
    resources:
    - leaderworkersets
    verbs:
    - get
    - list
    - watch
  - apiGroups:
    - policy
    resources:
    - poddisruptionbudgets
    verbs:
    - list
    - watch
  - apiGroups:
    - scheduling.volcano.sh
    resources:
    - podgroups
    verbs:
    - get
    - list
    - watch
  - apiGroups:
    - scheduling.x-k8s.io
    resources:
    - podgroups
    verbs:
    - get
    - list
    - watch
  - apiGroups:
    - sparkoperator.k8s.io
    resources:
    - scheduledsparkapplications
    - sparkapplications
    verbs:
    - get
    - list
    - watch
  - apiGroups:
    - tekton.dev
    resources:
    - pipelineruns
    - taskruns
    verbs:
    - get
    - list
    - watch
  - apiGroups:
    - trainer.kubeflow.org
    resources:
    - trainjobs
    verbs:
    - get
    - list
    - watch
---
# Source: podsweep/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  labels:
    app.kubernetes.io/instance: podsweep
    app.kubernetes.io/name: podsweep
  name: podsweep
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: podsweep
subjects:
  - kind: ServiceAccount
    name: podsweep
    namespace: "podsweep"
---
# Source: podsweep/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  labels:
    app.kubernetes.io/instance: podsweep
    app.kubernetes.io/name: podsweep
  name: podsweep-policy
  namespace: podsweep
rules:
  - apiGroups:
    - ""
    resources:
    - events
    verbs:
    - create
  - apiGroups:
    - ""
    resourceNames:
    - podsweep-policy
    resources:
    - configmaps
    verbs:
    - get
    - list
    - watch
---
# Source: podsweep/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  labels:
    app.kubernetes.io/instance: podsweep
    app.kubernetes.io/name: podsweep
  name: podsweep-state
  namespace: podsweep-state
rules:
  - apiGroups:
    - ""
    resources:
    - configmaps
    verbs:
    - list
    - watch
  - apiGroups:
    - ""
    resourceNames:
    - podsweep-state
    resources:
    - configmaps
    verbs:
    - get
  - apiGroups:
    - coordination.k8s.io
    resources:
    - leases
    verbs:
    - create
  - apiGroups:
    - coordination.k8s.io
    resourceNames:
    - podsweep
    resources:
    - leases
    verbs:
    - get
    - update
---
# Source: podsweep/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  labels:
    app.kubernetes.io/instance: podsweep
    app.kubernetes.io/name: podsweep
  name: podsweep-policy
  namespace: podsweep
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: podsweep-policy
subjects:
  - kind: ServiceAccount
    name: podsweep
    namespace: "podsweep"
---
# Source: podsweep/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  labels:
    app.kubernetes.io/instance: podsweep
    app.kubernetes.io/name: podsweep
  name: podsweep-state
  namespace: podsweep-state
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: podsweep-state
subjects:
  - kind: ServiceAccount
    name: podsweep
    namespace: "podsweep"
---
# Source: podsweep/templates/service.yaml
apiVersion: v1
kind: Service
metadata:
  name: podsweep
  namespace: "podsweep"
  labels:
    app.kubernetes.io/instance: podsweep
    app.kubernetes.io/name: podsweep
spec:
  clusterIP: None
  # A replica that is not ready is the one whose metrics are wanted.
  publishNotReadyAddresses: true
  selector:
    app.kubernetes.io/name: podsweep
    app.kubernetes.io/instance: "podsweep"
  ports:
    - {name: metrics, port: 8080, targetPort: metrics}
---
# Source: podsweep/templates/deployment.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: podsweep
  namespace: "podsweep"
  labels:
    app.kubernetes.io/instance: podsweep
    app.kubernetes.io/name: podsweep
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/name: podsweep
      app.kubernetes.io/instance: "podsweep"
  template:
    metadata:
      labels:
        app.kubernetes.io/instance: podsweep
        app.kubernetes.io/name: podsweep
    spec:
      serviceAccountName: podsweep
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsGroup: 65532
        runAsUser: 65532
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: podsweep
              app.kubernetes.io/instance: "podsweep"
      containers:
        - name: podsweep
          image: "registry.invalid/podsweep:0.1.0"
          imagePullPolicy: IfNotPresent
          args:
            - run
            - --dry-run
            - --policy-configmap=podsweep/podsweep-policy
            - --name=podsweep
            - --state-namespace=podsweep-state
            - --leader-elect
            - --qps=100
            - --workers=32
            - --listen=:8080
          env:
            - name: POD_NAME
              valueFrom:
                fieldRef: {fieldPath: metadata.name}
          ports:
            - {name: metrics, containerPort: 8080}
          # Listing a large cluster takes minutes. It delays /readyz alone, so it restarts nothing.
          startupProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 5
            timeoutSeconds: 5
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 20
            timeoutSeconds: 10
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            limits:
              memory: 1Gi
            requests:
              cpu: 50m
              memory: 128Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          # Shows why a start failed in `kubectl describe pod`.
          terminationMessagePolicy: FallbackToLogsOnError
