apiVersion: v1
kind: Service
{{ include "churnguard.metadata" (list $ "churnguard" dict) }}
  {{- if eq .Values.certificate.source "openshift" }}
  annotations:
    service.beta.openshift.io/serving-cert-secret-name: churnguard-tls
  {{- end }}
spec:
  selector:
    {{- include "churnguard.selector" . | nindent 4 }}
    # A DELETE and its CREATE must meet the same memory, so only the active replica is called.
    churnguard.dev/active: "true"
  ports:
    - name: webhook
      port: 443
      targetPort: webhook
---
apiVersion: v1
kind: Service
{{ include "churnguard.metadata" (list $ "churnguard-metrics" (dict "app.kubernetes.io/component" "metrics")) }}
spec:
  clusterIP: None
  selector:
    {{- include "churnguard.selector" . | nindent 4 }}
  ports:
    - name: metrics
      port: {{ .Values.ports.metrics }}
      targetPort: metrics
