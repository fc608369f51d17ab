apiVersion: v1
kind: ConfigMap
{{ include "churnguard.metadata" (list $ "churnguard" dict) }}
data:
  config.yaml: |
    {{- include "churnguard.config" . | nindent 4 }}
