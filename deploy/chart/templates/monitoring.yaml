{{- if include "podsweep.enabled" . }}
{{- if .Values.serviceMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "podsweep.metadata" (list . "" .Values.serviceMonitor.labels) | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "podsweep.selector" . | nindent 6 }}
  endpoints:
    - port: metrics
      interval: {{ .Values.serviceMonitor.interval }}
      # Keeps `namespace` that of the removed pods, and not podsweep's own.
      honorLabels: true
{{- end }}
{{- if .Values.prometheusRule.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "podsweep.metadata" (list . "" .Values.prometheusRule.labels) | nindent 2 }}
spec:
  {{- /* The job is named after the Service, so each release alerts on itself alone. */}}
  {{- $own := printf "job=%q" (include "podsweep.name" .) }}
  {{- .Files.Get "files/alerts.yaml" | replace `job=~".*podsweep.*"` $own | fromYaml | toYaml | nindent 2 }}
{{- end }}
{{- if .Values.dashboard.enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "podsweep.metadata" (list . "-dashboard" .Values.dashboard.labels) | nindent 2 }}
data:
  podsweep.json: {{ .Files.Get "files/dashboard.json" | fromJson | toJson | quote }}
{{- end }}
{{- end }}
