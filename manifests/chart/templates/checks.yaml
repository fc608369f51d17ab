{{- /* Renders nothing. It refuses values that fit the schema and still cannot work. */}}
{{- with .Values }}
{{- if eq (int .ports.webhook) (int .ports.metrics) }}
{{- fail "ports.webhook and ports.metrics must differ" }}
{{- end }}
{{- if hasKey (.podLabels | default dict) "churnguard.dev/active" }}
{{- fail "podLabels cannot set churnguard.dev/active: the active replica labels itself" }}
{{- end }}
{{- if and .certificate.issuerRef (not .certificate.issuerRef.name) }}
{{- fail "certificate.issuerRef needs a name" }}
{{- end }}
{{- $epoch := toDate "2006" "2000" }}
{{- $seconds := sub (dateModify .certificate.rotateEvery $epoch | unixEpoch) (unixEpoch $epoch) }}
{{- if or (lt $seconds 5) (gt $seconds 7776000) }}
{{- fail "certificate.rotateEvery must be between 5s and 2160h" }}
{{- end }}
{{- $limit := dig "limits" "memory" "" (.resources | default dict) | toString }}
{{- if regexMatch "^[0-9]+[MG]i$" $limit }}
{{- $mib := mul (regexFind "^[0-9]+" $limit) (hasSuffix "Gi" $limit | ternary 1024 1) }}
{{- if lt $mib (add .memoryMiB 96) }}
{{- fail "resources.limits.memory must be at least 96Mi above memoryMiB, or a burst of reviews could get the guard killed" }}
{{- end }}
{{- end }}
{{- end }}
