{{/* Not empty unless `enabled` is false. A value that is absent, as under --reuse-values, must remove nothing. */}}
{{- define "podsweep.enabled" -}}
{{- if toString .Values.enabled | ne "false" }}true{{ end -}}
{{- end -}}

{{/* Takes a word and the release's name. */}}
{{- define "podsweep.prefixed" -}}
{{- ternary (last .) (join "-" .) (contains (first .) (last .)) -}}
{{- end -}}

{{/* Names every object, the Lease, and the value of the label on claimed pods. */}}
{{- define "podsweep.name" -}}
{{- $word := .Values.nameOverride | default "podsweep" -}}
{{- $name := .Values.fullnameOverride | default (include "podsweep.prefixed" (list $word .Release.Name)) -}}
{{- if not (regexMatch "^[a-z]([-a-z0-9]{0,55}[a-z0-9])?$" $name) -}}
{{- fail (printf "the name %s must start with a letter, end with a letter or digit, and have no dot, no capital and at most 57 characters" $name) -}}
{{- end -}}
{{- if not (kindIs "string" (print "name: " $name | fromYaml).name) -}}
{{- fail (printf "the name %s is not a string in YAML: choose another" $name) -}}
{{- end -}}
{{- $name -}}
{{- end -}}

{{/* Under another name podsweep would not find its pause, its state record or the pods that it has labelled. */}}
{{- define "podsweep.refuseRename" -}}
{{- $name := include "podsweep.name" . -}}
{{- if and .Release.IsUpgrade (not (lookup "apps/v1" "Deployment" .Release.Namespace $name)) -}}
  {{- range (lookup "apps/v1" "Deployment" .Release.Namespace "").items -}}
    {{- $selector := merge (dig "spec" "selector" "matchLabels" dict .) (dict "app.kubernetes.io/component" $.Chart.Name) -}}
    {{- $own := dict "app.kubernetes.io/component" $.Chart.Name | merge (include "podsweep.selector" $ | fromYaml) -}}
    {{- if deepEqual $selector $own -}}
      {{- fail (printf "this release is named %s, and as %s it would lose its pause, its state and its labelled pods: set fullnameOverride=%s, or uninstall it first" .metadata.name $name .metadata.name) -}}
    {{- end -}}
  {{- end -}}
{{- end -}}
{{- end -}}

{{- define "podsweep.stateNamespace" -}}
{{- .Values.stateNamespace | default (print (include "podsweep.name" .) "-state") -}}
{{- end -}}

{{- define "podsweep.createsAccount" -}}
{{- if dig "create" true (.Values.serviceAccount | default dict) | toString | ne "false" }}true{{ end -}}
{{- end -}}

{{- define "podsweep.account" -}}
{{- $name := (.Values.serviceAccount | default dict).name -}}
{{- if not (or $name (include "podsweep.createsAccount" .)) -}}
{{- fail "with serviceAccount.create=false, set serviceAccount.name to an account that exists" -}}
{{- end -}}
{{- if eq (toString $name) "default" -}}
{{- fail "serviceAccount.name may not be default: every pod that names no account would get podsweep's permissions" -}}
{{- end -}}
{{- $name | default (include "podsweep.name" .) -}}
{{- end -}}

{{/* A Deployment's selector is immutable. The first label is fixed: podsweep spares its own pods by it. */}}
{{- define "podsweep.selector" -}}
app.kubernetes.io/name: podsweep
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- if ne (include "podsweep.name" .) (include "podsweep.prefixed" (list "podsweep" .Release.Name)) }}
{{- /* Tells apart the aliases of this chart in one parent, each with a name of its own. */}}
app.kubernetes.io/component: {{ .Chart.Name | quote }}
{{- end }}
{{- end -}}

{{/* Takes the root and further labels, which win over `commonLabels`. */}}
{{- define "podsweep.labels" -}}
{{- $root := first . -}}
{{- merge (include "podsweep.selector" $root | fromYaml) (last . | default dict) ($root.Values.commonLabels | default dict) | toYaml -}}
{{- end -}}

{{/* Takes the root, a suffix for the name, and further labels. */}}
{{- define "podsweep.metadata" -}}
{{- $root := index . 0 -}}
name: {{ include "podsweep.name" $root }}{{ index . 1 }}
namespace: {{ $root.Release.Namespace | quote }}
labels:
  {{- include "podsweep.labels" (list $root (index . 2)) | nindent 2 }}
{{- end -}}

{{- define "podsweep.image" -}}
{{- $image := .Values.image -}}
{{- required "set image.repository: no image is published, so build and push one as docs/install.md says" $image.repository -}}
{{- if $image.digest }}@{{ $image.digest }}{{ else }}:{{ $image.tag | default .Chart.AppVersion }}{{ end -}}
{{- end -}}
