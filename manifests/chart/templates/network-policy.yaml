{{- if .Values.networkPolicy.enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
{{ include "churnguard.metadata" (list $ "churnguard" dict) }}
spec:
  podSelector:
    matchLabels:
      {{- include "churnguard.selector" . | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    {{- range $name := list "webhook" "metrics" }}
    - ports:
        - port: {{ get $.Values.ports $name }}
          protocol: TCP
      {{- with get $.Values.networkPolicy (print $name "From") }}
      from:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    {{- end }}
{{- end }}
