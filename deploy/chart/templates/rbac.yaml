{{- /* Nothing here may depend on the policy: a mistake in it must not revoke what the last good one needs. */}}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "podsweep.metadata" (list . "" dict) | nindent 2 }}
  {{- with dig "annotations" dict (.Values.serviceAccount | default dict) }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
{{- if include "podsweep.createsRoles" . }}
{{- $rbac := .Values.rbac | default dict }}
{{- $rules := include "podsweep.rules" . | fromYaml }}
{{- $besidePods := concat $rules.pods ($rbac.extraRules | default list) }}
{{- include "podsweep.grant" (list . "-policy" .Release.Namespace $rules.policy) }}
{{- include "podsweep.grant" (list . "-state" (include "podsweep.stateNamespace" .) $rules.state) }}
{{- with get $rules "kube-node-lease" }}
{{- include "podsweep.grant" (list $ "-node-leases" "kube-node-lease" .) }}
{{- end }}
{{- range .Values.namespaces }}
{{- include "podsweep.grant" (list $ "" . $besidePods) }}
{{- end }}
{{- if not .Values.namespaces }}
{{- include "podsweep.grant" (list . "" "" (concat $rules.cluster $besidePods)) }}
{{- else if $rbac.clusterReads }}
{{- include "podsweep.grant" (list . "" "" $rules.cluster) }}
{{- end }}
{{- end }}
