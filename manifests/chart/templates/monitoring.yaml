{{- if .Values.serviceMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
{{ include "churnguard.metadata" (list $ "churnguard" .Values.serviceMonitor.labels) }}
spec:
  selector:
    matchLabels:
      {{- include "churnguard.labels" (dict "app.kubernetes.io/component" "metrics") | nindent 6 }}
  endpoints:
    - port: metrics
      interval: {{ .Values.serviceMonitor.interval }}
{{- end }}
{{- if .Values.alerts.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
{{ include "churnguard.metadata" (list $ "churnguard" .Values.alerts.labels) }}
spec:
  {{- .Files.Get "files/alerts.yaml" | nindent 2 }}
{{- end }}
{{- if .Values.dashboard.enabled }}
---
apiVersion: v1
kind: ConfigMap
{{ include "churnguard.metadata" (list $ "churnguard-dashboard" .Values.dashboard.labels) }}
data:
  churnguard.json: |
    {{- .Files.Get "files/dashboard.json" | nindent 4 }}
{{- end }}
