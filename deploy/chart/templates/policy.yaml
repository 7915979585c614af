{{- if include "podsweep.enabled" . }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "podsweep.metadata" (list . "-policy" dict) | nindent 2 }}
data:
  {{- dict "policy.yaml" .Values.policy | toYaml | nindent 2 }}
{{- end }}
