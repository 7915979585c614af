{{- /* Nothing here may depend on the policy: a change of it must not restart the pods. */}}
{{- $name := include "podsweep.name" . }}
{{- $archive := .Values.archive | default dict }}
{{- if ne (hasPrefix "/" ($archive.url | default "")) (not (empty $archive.claimName)) }}
{{- fail "a folder in archive.url and archive.claimName go together: without a volume, the archive would go with the pod" }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "podsweep.metadata" (list . "" dict) | nindent 2 }}
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels:
      {{- include "podsweep.labels" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (include "podsweep.labels" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ $name }}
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
      {{- with $archive.claimName }}
      volumes:
        - name: archive
          persistentVolumeClaim: {claimName: {{ quote . }}}
      {{- end }}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "podsweep.labels" . | nindent 14 }}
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
          {{- with $archive.secretName }}
          envFrom:
            - secretRef: {name: {{ quote . }}}
          {{- end }}
          {{- if $archive.claimName }}
          volumeMounts:
            - {name: archive, mountPath: {{ quote $archive.url }}}
          {{- end }}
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
            {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          # Shows why a start failed in `kubectl describe pod`.
          terminationMessagePolicy: FallbackToLogsOnError
