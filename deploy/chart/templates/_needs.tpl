{{/*
What the policy needs, as lists of "VERBS GROUP/RESOURCE":
  beside: in the namespaces of the pods
  cluster: of kinds that have no namespace
  state: in the state namespace
*/}}
{{- define "podsweep.needs" -}}
{{- $policy := fromYaml .Values.policy -}}
{{- if or (ne (toString $policy.kind) "CleanupPolicy") (not (kindIs "slice" $policy.rules)) -}}
{{- fail (printf "policy must be one CleanupPolicy with rules, in UTF-8; try `podsweep validate` on it. %s" ($policy.Error | default "")) -}}
{{- end -}}
{{- $known := .Files.Get "files/resources.yaml" | fromYaml -}}
{{- $rules := $policy.rules -}}
{{- if .Values.rbac.anyPolicy -}}
{{- $rules = .Files.Get "files/any-policy.yaml" | fromYamlArray -}}
{{- end -}}
{{- $beside := list "get,list,watch /pods" -}}
{{- $cluster := list -}}
{{- $state := list -}}
{{- if .Values.enforce -}}
  {{- /* Whatever the rules: the labels of one that was removed have to come off. */ -}}
  {{- $beside = append $beside "patch /pods" -}}
{{- end -}}

{{- range $rule := $rules -}}
  {{- /* `argo:` alone is a rule's kind, but a null beside another kind is nothing. */ -}}
  {{- $kind := "" -}}
  {{- range list "keep" "finished" "live" "argo" "kubeflow" "gang" -}}
    {{- if or (kindIs "map" (get $rule .)) (and (not $kind) (hasKey $rule .)) }}{{ $kind = . }}{{ end -}}
  {{- end -}}
  {{- $body := get $rule $kind | default dict -}}
  {{- $protect := $rule.protect | default list -}}

  {{- if kindIs "map" $rule.namespaceSelector }}{{ $cluster = append $cluster "list,watch /namespaces" }}{{ end -}}
  {{- if or (kindIs "map" $rule.nodeSelector) (not (kindIs "invalid" $body.nodeReady)) -}}
    {{- $cluster = append $cluster "list,watch /nodes" -}}
  {{- end -}}
  {{- if kindIs "string" $rule.priorityThreshold -}}
    {{- $cluster = append $cluster "list,watch scheduling.k8s.io/priorityclasses" -}}
  {{- end -}}
  {{- if $rule.storageClasses }}{{ $beside = append $beside "list,watch /persistentvolumeclaims" }}{{ end -}}
  {{- if has "withoutPDB" $protect }}{{ $beside = append $beside "list,watch policy/poddisruptionbudgets" }}{{ end -}}

  {{- /* Each of these needs `get` too: to confirm it before a write, or to learn that it is gone. */ -}}
  {{- $read := list -}}
  {{- if eq $kind "argo" -}}
    {{- $read = list $known.owners.Workflow -}}
  {{- else if eq $kind "kubeflow" -}}
    {{- $read = values $known.kubeflow -}}
    {{- $beside = append $beside "list,watch /services" -}}
  {{- else if ne $kind "keep" -}}
    {{- $tables := list $known.owners $known.kubeflow -}}
    {{- if ne $kind "finished" }}{{ $tables = append $tables $known.workloads }}{{ end -}}
    {{- if or (ne $kind "finished") (has "activeOwner" $protect) (hasKey $body "keepLast") (hasKey $body "keepAtMost") -}}
      {{- $tables = append $tables (dict "Job" "batch/jobs") -}}
    {{- end -}}
    {{- range $policy.owners -}}
      {{- if and .kind (kindIs "map" .doneWhen) -}}
        {{- $tables = append $tables (dict (toString .kind) (include "podsweep.resource" (list $ .))) -}}
      {{- end -}}
    {{- end -}}
    {{- /* A gang is judged whole, with any members that are outside the rule's scope. */ -}}
    {{- $scope := ternary dict ($rule.ownerKinds | default dict) (eq $kind "gang") -}}
    {{- /* The case of a kind does not count. */ -}}
    {{- $include := $scope.include | default list | toStrings | toJson | lower | fromJsonArray -}}
    {{- $exclude := $scope.exclude | default list | toStrings | toJson | lower | fromJsonArray -}}
    {{- range $tables -}}
      {{- range $owner, $resource := . -}}
        {{- if and (or (not $include) (has (lower $owner) $include)) (not (has (lower $owner) $exclude)) -}}
          {{- $read = append $read $resource -}}
        {{- end -}}
      {{- end -}}
    {{- end -}}
  {{- end -}}
  {{- if eq $kind "gang" -}}
    {{- range $body.kinds }}{{ $read = concat $read (get $known.gangs . | default list) }}{{ end -}}
    {{- $state = append $state "list,watch /configmaps" -}}
  {{- end -}}
  {{- range $read }}{{ $beside = append $beside (print "get,list,watch " .) }}{{ end -}}

  {{- if and $.Values.enforce (ne $kind "keep") (ne (toString $rule.dryRun) "true") -}}
    {{- $beside = append $beside "create /events" -}}
    {{- $beside = append $beside (ternary "create /pods/eviction" "delete /pods" (eq $kind "live")) -}}
    {{- if eq $kind "kubeflow" }}{{ $beside = append $beside "delete /services" }}{{ end -}}
    {{- if eq $kind "gang" }}{{ $state = append $state "create,update,delete /configmaps" }}{{ end -}}
  {{- end -}}
{{- end -}}
{{- dict "beside" $beside "cluster" $cluster "state" $state | toYaml -}}
{{- end -}}

{{/* Takes the root and an entry of `owners`. Gives its GROUP/RESOURCE. */}}
{{- define "podsweep.resource" -}}
{{- $entry := index . 1 -}}
{{- $kind := toString $entry.kind -}}
{{- $regular := print (regexReplaceAll "([^aeiou])y$" (regexReplaceAll "(s|x|z|ch|sh)$" (lower $kind) "${1}e") "${1}ie") "s" -}}
{{- $plural := $regular -}}
{{- range $name, $given := (index . 0).Values.rbac.plurals -}}
  {{- if eq (lower $name) (lower $kind) }}{{ $plural = $given | default $regular }}{{ end -}}
{{- end -}}
{{- $resource := printf "%v/%s" ($entry.group | default "") $plural -}}
{{- if not (regexMatch "^[-.a-z0-9]*/[-a-z0-9]+$" $resource) -}}
{{- fail (printf "an entry of `owners` gives %q, which is not an API group and a resource" $resource) -}}
{{- end -}}
{{- $resource -}}
{{- end -}}

{{/* Turns a list of needs into RBAC rules, one for each group and set of verbs. */}}
{{- define "podsweep.rules" -}}
{{- $grouped := dict -}}
{{- range . | uniq | sortAlpha -}}
  {{- $parts := splitn "/" 2 . -}}
  {{- $_ := set $grouped $parts._0 (append (get $grouped $parts._0 | default list) $parts._1) -}}
{{- end -}}
{{- range $key, $resources := $grouped }}
{{- $parts := split " " $key }}
- apiGroups: [{{ $parts._1 | quote }}]
  resources: [{{ join ", " $resources }}]
  verbs: [{{ replace "," ", " $parts._0 }}]
{{- end -}}
{{- end -}}

{{/* A role and its binding. Takes the root, a suffix for the name, a namespace or "" for all, and the rules. */}}
{{- define "podsweep.grant" -}}
{{- $root := index . 0 -}}
{{- $name := print (include "podsweep.name" $root) (index . 1) -}}
{{- $namespace := index . 2 -}}
{{- $kind := ternary "ClusterRole" "Role" (empty $namespace) -}}
{{- $metadata := dict "name" $name "labels" (include "podsweep.labels" $root | fromYaml) -}}
{{- if $namespace }}{{ $_ := set $metadata "namespace" $namespace }}{{ end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata:
  {{- toYaml $metadata | nindent 2 }}
rules:
  {{- index . 3 | trim | nindent 2 }}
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
    name: {{ include "podsweep.name" $root }}
    namespace: {{ $root.Release.Namespace | quote }}
{{- end -}}
