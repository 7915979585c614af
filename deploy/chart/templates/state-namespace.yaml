{{- if include "podsweep.enabled" . }}
{{- /* Gang records have no fixed names, so podsweep may write any ConfigMap here. The policy is out of reach. */}}
{{- if not .Values.stateNamespace }}
apiVersion: v1
kind: Namespace
metadata:
  name: {{ include "podsweep.stateNamespace" . }}
  labels:
    {{- include "podsweep.labels" (list . (dict "pod-security.kubernetes.io/enforce" "restricted")) | nindent 4 }}
{{- end }}
{{- end }}
