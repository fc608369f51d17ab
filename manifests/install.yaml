# Rendered from manifests/chart by scripts/manifests. Change the chart, not this file.
apiVersion: v1
kind: Namespace
metadata:
  name: churnguard-system
  labels:
    pod-security.kubernetes.io/enforce: restricted
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: churnguard
  namespace: "churnguard-system"
  labels:
    app.kubernetes.io/name: churnguard
spec:
  maxUnavailable: 1
  # A broken guard must not hold up a drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: churnguard
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: churnguard
  namespace: "churnguard-system"
  labels:
    app.kubernetes.io/name: churnguard
---
# This role owns all that the guard creates, so deleting it removes those objects too.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: churnguard
  labels:
    app.kubernetes.io/name: churnguard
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
# For people who run `churnguard top` and `churnguard report`. It is bound to nobody.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: churnguard-viewer
  labels:
    app.kubernetes.io/name: churnguard
rules:
  - apiGroups: [churnguard.dev]
    resources: [churnreports]
    verbs: [get, list, watch]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [churnguard]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: churnguard
  labels:
    app.kubernetes.io/name: churnguard
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: churnguard
subjects:
  - kind: ServiceAccount
    name: churnguard
    namespace: "churnguard-system"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: churnguard
  namespace: "churnguard-system"
  labels:
    app.kubernetes.io/name: churnguard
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
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: churnguard
  namespace: "churnguard-system"
  labels:
    app.kubernetes.io/name: churnguard
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: churnguard
subjects:
  - kind: ServiceAccount
    name: churnguard
    namespace: "churnguard-system"
---
apiVersion: v1
kind: Service
metadata:
  name: churnguard
  namespace: "churnguard-system"
  labels:
    app.kubernetes.io/name: churnguard
spec:
  selector:
    app.kubernetes.io/name: churnguard
    # A DELETE and its CREATE must meet the same memory, so only the active replica is called.
    churnguard.dev/active: "true"
  ports:
    - name: webhook
      port: 443
      targetPort: webhook
---
apiVersion: v1
kind: Service
metadata:
  name: churnguard-metrics
  namespace: "churnguard-system"
  labels:
    app.kubernetes.io/component: metrics
    app.kubernetes.io/name: churnguard
spec:
  clusterIP: None
  selector:
    app.kubernetes.io/name: churnguard
  ports:
    - name: metrics
      port: 8080
      targetPort: metrics
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: churnguard
  namespace: "churnguard-system"
  labels:
    app.kubernetes.io/name: churnguard
spec:
  replicas: 2
  strategy:
    type: RollingUpdate
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 0
  selector:
    matchLabels:
      app.kubernetes.io/name: churnguard
  template:
    metadata:
      labels:
        app.kubernetes.io/name: churnguard
      annotations:
        # Each pod carries its own configuration, so an upgrade that fails leaves the running guard as it was.
        churnguard.dev/config: |
          memoryMiB: 32
          mode: audit
          rules: []
          thresholds: {}
          watch:
            excludeNamespaces:
            - kube-system
            excludeResources: []
            namespaces: []
            resources: []
    spec:
      serviceAccountName: churnguard
      enableServiceLinks: false
      nodeSelector:
        kubernetes.io/os: linux
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: churnguard
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: churnguard
      # No user is fixed here: OpenShift assigns one, and elsewhere the image's applies.
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: churnguard
          image: "localhost/churnguard:dev"
          imagePullPolicy: IfNotPresent
          args:
            - serve
            - --in-cluster
            - --config=/etc/churnguard/config/config.yaml
            - --listen=:8443
            - --metrics-listen=:8080
            - --rotate-every=2160h
          env:
            - name: POD_NAME
              valueFrom:
                fieldRef:
                  fieldPath: metadata.name
            - name: RUST_LOG
              value: warn,churnguard=info
          ports:
            - name: webhook
              containerPort: 8443
            - name: metrics
              containerPort: 8080
          # Quick, because writes wait on a hung replica until it leaves the Service.
          readinessProbe:
            httpGet:
              path: /readyz
              port: metrics
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 2
          livenessProbe:
            httpGet:
              path: /healthz
              port: metrics
            periodSeconds: 10
            timeoutSeconds: 5
          resources:
            limits:
              memory: 128Mi
            requests:
              cpu: 50m
              memory: 64Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - name: config
              mountPath: /etc/churnguard/config
              readOnly: true
      volumes:
        - name: config
          downwardAPI:
            items:
              - path: config.yaml
                fieldRef:
                  fieldPath: metadata.annotations['churnguard.dev/config']
