{{- if include "podsweep.enabled" . }}
{{- /* Nothing here may depend on the policy: a mistake in it must not revoke what the last good one needs. */}}
{{- if include "podsweep.createsAccount" . }}
{{- $account := .Values.serviceAccount | default dict }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "podsweep.account" . | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "podsweep.labels" (list . $account.labels) | nindent 4 }}
  {{- with $account.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
automountServiceAccountToken: {{ toString $account.automount | ne "false" }}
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
{{- end }}
