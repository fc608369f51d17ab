{{- if eq .Values.certificate.source "cert-manager" }}
apiVersion: cert-manager.io/v1
kind: Certificate
{{ include "churnguard.metadata" (list $ "churnguard" dict) }}
spec:
  secretName: churnguard-tls
  commonName: churnguard
  dnsNames:
    - churnguard.{{ .Release.Namespace }}.svc
  issuerRef:
    {{- toYaml (.Values.certificate.issuerRef | default (dict "name" "churnguard")) | nindent 4 }}
---
# cert-manager fills this in. It would leave a Secret of its own making behind at uninstall.
apiVersion: v1
kind: Secret
{{ include "churnguard.metadata" (list $ "churnguard-tls" dict) }}
{{- if not .Values.certificate.issuerRef }}
---
apiVersion: cert-manager.io/v1
kind: Issuer
{{ include "churnguard.metadata" (list $ "churnguard" dict) }}
spec:
  selfSigned: {}
{{- end }}
{{- end }}
