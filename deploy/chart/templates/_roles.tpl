{{/* Not empty unless `rbac.create` is false. A value that is absent, as under --reuse-values, must revoke nothing. */}}
{{- define "podsweep.createsRoles" -}}
{{- if dig "create" true (.Values.rbac | default dict) | toString | ne "false" }}true{{ end -}}
{{- end -}}

{{/* The rules of files/rules.yaml that the values turn on, by place. */}}
{{- define "podsweep.rules" -}}
{{- $granted := dict -}}
{{- range $switch, $group := .Files.Get "files/rules.yaml" | replace "NAME" (include "podsweep.name" .) | fromYaml -}}
  {{- $on := $.Values.AsMap -}}
  {{- range splitList "." $switch }}{{ $on = get ($on | default dict) . }}{{ end -}}
  {{- if or $on (eq $switch "default") -}}
    {{- $writes := ternary $group.enforce dict $.Values.enforce -}}
    {{- /* Gang records have no fixed names, so the right to write them there would cover the policy too. */ -}}
    {{- if eq (include "podsweep.stateNamespace" $) $.Release.Namespace }}{{ $writes = omit $writes "state" }}{{ end -}}
    {{- range list $group.always $writes -}}
      {{- range $place, $rules := . -}}
        {{- $_ := set $granted $place (concat (get $granted $place | default list) $rules) -}}
      {{- end -}}
    {{- end -}}
  {{- end -}}
{{- end -}}
{{- toYaml $granted -}}
{{- end -}}

{{/* A role and its binding. Takes the root, a suffix for the name, a namespace or "" for all, and the rules. */}}
{{- define "podsweep.grant" -}}
{{- $root := index . 0 -}}
{{- $name := print (include "podsweep.name" $root) (index . 1) -}}
{{- $namespace := index . 2 -}}
{{- $kind := ternary "ClusterRole" "Role" (empty $namespace) -}}
{{- $metadata := dict "name" $name "labels" (include "podsweep.labels" (list $root dict) | fromYaml) -}}
{{- if $namespace }}{{ $_ := set $metadata "namespace" $namespace }}{{ end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata:
  {{- toYaml $metadata | nindent 2 }}
rules:
  {{- index . 3 | toYaml | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  {{- toYaml $metadata | nindent 2 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ $kind }}
  name: {{ $name }}
subjects:
  - kind: ServiceAccount
    name: {{ include "podsweep.account" $root | quote }}
    namespace: {{ $root.Release.Namespace | quote }}
{{- end -}}
