{{- if include "podsweep.enabled" . }}
{{- /* Nothing here may depend on the policy: a change of it must not restart the pods. */}}
{{- $name := include "podsweep.name" . }}
{{- include "podsweep.refuseRename" . }}
{{- $archive := .Values.archive | default dict }}
{{- if ne (hasPrefix "/" ($archive.url | default "")) (not (empty $archive.claimName)) }}
{{- fail "a folder in archive.url and archive.claimName go together: without a volume, the archive would go with the pod" }}
{{- end }}
{{- $volumes := .Values.extraVolumes | default list }}
{{- $mounts := .Values.extraVolumeMounts | default list }}
{{- $envFrom := .Values.extraEnvFrom | default list }}
{{- with $archive.claimName }}
{{- $volumes = append $volumes (dict "name" "archive" "persistentVolumeClaim" (dict "claimName" .)) }}
{{- $mounts = append $mounts (dict "name" "archive" "mountPath" $archive.url) }}
{{- end }}
{{- with $archive.secretName }}
{{- $envFrom = append $envFrom (dict "secretRef" (dict "name" .)) }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "podsweep.metadata" (list . "" dict) | nindent 2 }}
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels:
      {{- include "podsweep.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "podsweep.labels" (list . .Values.podLabels) | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ include "podsweep.account" . | quote }}
      automountServiceAccountToken: true
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        {{- range $key, $id := pick .Values "runAsUser" "runAsGroup" }}
        {{- if $id }}
        {{ $key }}: {{ int64 $id }}
        {{- end }}
        {{- end }}
        {{- if and $archive.claimName .Values.runAsGroup }}
        fsGroup: {{ int64 .Values.runAsGroup }}
        fsGroupChangePolicy: OnRootMismatch
        {{- end }}
        seccompProfile: {type: RuntimeDefault}
      {{- with $volumes }}
      volumes:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "podsweep.selector" . | nindent 14 }}
      {{- range $key, $value := pick .Values "imagePullSecrets" "priorityClassName" "nodeSelector" "tolerations" "affinity" }}
      {{- if $value }}
      {{- dict $key $value | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
      containers:
        - name: podsweep
          image: {{ include "podsweep.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - run
            {{- if not .Values.enforce }}
            - --dry-run
            {{- end }}
            - --policy-configmap={{ .Release.Namespace }}/{{ $name }}-policy
            - --name={{ $name }}
            - --state-namespace={{ include "podsweep.stateNamespace" . }}
            {{- range .Values.namespaces }}
            - --namespace={{ . }}
            {{- end }}
            - --leader-elect
            - --qps={{ .Values.qps }}
            - --workers={{ .Values.workers }}
            - --listen=:8080
            {{- with $archive.url }}
            - {{ print "--archive=" . | quote }}
            {{- end }}
          {{- with $envFrom }}
          envFrom:
            {{- toYaml . | nindent 12 }}
          {{- end }}
          {{- with $mounts }}
          volumeMounts:
            {{- toYaml . | nindent 12 }}
          {{- end }}
          env:
            - name: POD_NAME
              valueFrom:
                fieldRef: {fieldPath: metadata.name}
            {{- range .Values.extraEnv }}
            {{- if eq .name "POD_NAME" }}
            {{- fail "extraEnv may not set POD_NAME, by which podsweep names its own pod in Events and the Lease" }}
            {{- end }}
            {{- list . | toYaml | nindent 12 }}
            {{- end }}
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
            {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          # Shows why a start failed in `kubectl describe pod`.
          terminationMessagePolicy: FallbackToLogsOnError
{{- end }}
