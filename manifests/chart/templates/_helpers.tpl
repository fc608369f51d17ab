{{/* A cluster has one guard, and the guard and the command line know its objects by name, so no name varies. */}}

{{- define "churnguard.selector" -}}
app.kubernetes.io/name: churnguard
{{- end }}

{{/* The labels of every object, with any extra ones passed as the context. */}}
{{- define "churnguard.labels" -}}
{{ toYaml (merge (include "churnguard.selector" . | fromYaml) .) }}
{{- end }}

{{/* Takes (list $ NAME EXTRA_LABELS). */}}
{{- define "churnguard.metadata" -}}
metadata:
  name: {{ index . 1 }}
  namespace: {{ (first .).Release.Namespace | quote }}
  labels:
    {{- include "churnguard.labels" (index . 2 | default dict) | nindent 4 }}
{{- end }}

{{/* The configuration file. Helm reads an unquoted `off` as false, hence each `default "off"`. */}}
{{- define "churnguard.config" -}}
{{- $watch := omit .Values.watch "secrets" }}
{{- if not .Values.watch.secrets }}
{{- $_ := set $watch "excludeResources" (append ($watch.excludeResources | default list) "secrets") }}
{{- end }}
{{- $rules := list }}
{{- range .Values.rules }}
{{- $rules = append $rules (merge (dict "mode" (.mode | default "off")) .) }}
{{- end }}
{{- $config := dict "mode" (.Values.mode | default "off") "rules" $rules "watch" $watch }}
{{- toYaml (merge $config (pick .Values "thresholds" "memoryMiB")) }}
{{- end }}
