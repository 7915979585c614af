{{- if include "podsweep.enabled" . }}
apiVersion: v1
kind: Service
metadata:
  {{- include "podsweep.metadata" (list . "" dict) | nindent 2 }}
spec:
  clusterIP: None
  # A replica that is not ready is the one whose metrics are wanted.
  publishNotReadyAddresses: true
  selector:
    {{- include "podsweep.selector" . | nindent 4 }}
  ports:
    - {name: metrics, port: 8080, targetPort: metrics}
{{- end }}
