apiVersion: v1
kind: ServiceAccount
{{ include "churnguard.metadata" (list $ "churnguard" dict) }}
---
# This role owns all that the guard creates, so deleting it removes those objects too.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: churnguard
  labels:
    {{- include "churnguard.labels" dict | nindent 4 }}
rules:
  # Mode labels, and webhooks or APIs that point to a Service that is gone.
  - apiGroups: [""]
    resources: [namespaces, services]
    verbs: [list, watch]
  - apiGroups: [apiregistration.k8s.io]
    resources: [apiservices]
    verbs: [list, watch]
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [list, watch]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingwebhookconfigurations, mutatingwebhookconfigurations]
    verbs: [list, watch]
  # Whether a policy could refuse an object for the guard's annotation.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingadmissionpolicies, validatingadmissionpolicybindings]
    verbs: [list, watch]
  # Its own registration. Some platforms let only those who may delete an object set its owner.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingwebhookconfigurations, mutatingwebhookconfigurations]
    resourceNames: [churnguard]
    verbs: [get, create, patch, delete]
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    resourceNames: [churnreports.churnguard.dev]
    verbs: [get, create, patch, delete]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [clusterroles]
    resourceNames: [churnguard]
    verbs: [get]
  # What it found.
  - apiGroups: [churnguard.dev]
    resources: [churnreports]
    verbs: [list, watch, create, patch, delete]
  - apiGroups: [""]
    resources: [events]
    verbs: [create, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
{{ include "churnguard.metadata" (list $ "churnguard" dict) }}
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [churnguard]
    verbs: [get, list, watch, update, delete]
  # Its certificates and the caller token.
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [churnguard]
    verbs: [get, list, watch, create, patch, update, delete]
  # The label that points the Service at the active replica.
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch, patch]
{{- range list "ClusterRole" "Role" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ . }}Binding
metadata:
  name: churnguard
  {{- if eq . "Role" }}
  namespace: {{ $.Release.Namespace | quote }}
  {{- end }}
  labels:
    {{- include "churnguard.labels" dict | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ . }}
  name: churnguard
subjects:
  - kind: ServiceAccount
    name: churnguard
    namespace: {{ $.Release.Namespace | quote }}
{{- end }}
---
# For people who run `churnguard top` and `churnguard report`. It is bound to nobody.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: churnguard-viewer
  labels:
    {{- include "churnguard.labels" dict | nindent 4 }}
rules:
  - apiGroups: [churnguard.dev]
    resources: [churnreports]
    verbs: [get, list, watch]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [churnguard]
    verbs: [get]
