{{- $source := .Values.certificate.source }}
{{- $secret := "churnguard-tls" }}
{{- if eq $source "secret" }}
{{- $secret = required "certificate.source is secret, so certificate.secretName must name one" .Values.certificate.secretName }}
{{- if eq $secret "churnguard" }}
{{- fail "certificate.secretName cannot be churnguard: the guard keeps a Secret of that name itself" }}
{{- end }}
{{- end }}
{{- $image := .Values.image }}
{{- $tag := kindIs "string" $image.tag | ternary $image.tag (int64 $image.tag) }}
apiVersion: apps/v1
kind: Deployment
{{ include "churnguard.metadata" (list $ "churnguard" dict) }}
spec:
  replicas: {{ .Values.replicas }}
  {{- if eq (int .Values.replicas) 1 }}
  # A standby turns ready only once the guard is being called. A lone replica cannot wait for that.
  minReadySeconds: 5
  {{- end }}
  strategy:
    type: RollingUpdate
    rollingUpdate:
      {{- if .Values.hostNetwork }}
      # A further pod may find no node with the ports free.
      maxSurge: 0
      maxUnavailable: 1
      {{- else }}
      maxSurge: 1
      maxUnavailable: 0
      {{- end }}
  selector:
    matchLabels:
      {{- include "churnguard.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "churnguard.labels" (.Values.podLabels | default dict) | nindent 8 }}
      annotations:
        # Each pod carries its own configuration, so an upgrade that fails leaves the running guard as it was.
        churnguard.dev/config: |
          {{- include "churnguard.config" . | nindent 10 }}
        {{- with .Values.podAnnotations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    spec:
      serviceAccountName: churnguard
      enableServiceLinks: false
      {{- if .Values.hostNetwork }}
      hostNetwork: true
      {{- end }}
      {{- range $key, $value := pick .Values "affinity" "imagePullSecrets" "nodeSelector" "priorityClassName" "tolerations" }}
      {{- if $value }}
      {{- toYaml (dict $key $value) | nindent 6 }}
      {{- end }}
      {{- end }}
      topologySpreadConstraints:
        {{- with .Values.topologySpreadConstraints }}
        {{- toYaml . | nindent 8 }}
        {{- else }}
        {{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
        - topologyKey: {{ . }}
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "churnguard.selector" . | nindent 14 }}
        {{- end }}
        {{- end }}
      # No user is fixed here: OpenShift assigns one, and elsewhere the image's applies.
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: churnguard
          image: {{ print $image.repository (empty $image.digest | ternary (print ":" $tag) (print "@" $image.digest)) | quote }}
          imagePullPolicy: {{ $image.pullPolicy }}
          args:
            - serve
            - --in-cluster
            - --config=/etc/churnguard/config/config.yaml
            - --listen=:{{ .Values.ports.webhook }}
            - --metrics-listen=:{{ .Values.ports.metrics }}
            {{- if eq $source "self-managed" }}
            - --rotate-every={{ .Values.certificate.rotateEvery }}
            {{- else }}
            - --cert-dir=/etc/churnguard/tls
            {{- end }}
          env:
            - name: POD_NAME
              valueFrom:
                fieldRef:
                  fieldPath: metadata.name
            - name: RUST_LOG
              value: warn,churnguard={{ .Values.logLevel }}
          ports:
            {{- range $name := list "webhook" "metrics" }}
            - name: {{ $name }}
              containerPort: {{ get $.Values.ports $name }}
            {{- end }}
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
            {{- toYaml .Values.resources | nindent 12 }}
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
            {{- if ne $source "self-managed" }}
            - name: tls
              mountPath: /etc/churnguard/tls
              readOnly: true
            {{- end }}
      volumes:
        - name: config
          downwardAPI:
            items:
              - path: config.yaml
                fieldRef:
                  fieldPath: metadata.annotations['churnguard.dev/config']
        {{- if ne $source "self-managed" }}
        - name: tls
          projected:
            sources:
              # Naming the keys makes the pod wait for an issuer that has yet to write them.
              - secret:
                  name: {{ $secret | quote }}
                  items:
                    - {key: tls.crt, path: tls.crt}
                    - {key: tls.key, path: tls.key}
              {{- if eq $source "openshift" }}
              # OpenShift keeps this ConfigMap in every namespace.
              - configMap:
                  name: openshift-service-ca.crt
                  items:
                    - {key: service-ca.crt, path: ca.crt}
              {{- else }}
              - secret:
                  name: {{ $secret | quote }}
                  optional: true
                  items:
                    - {key: ca.crt, path: ca.crt}
              {{- end }}
        {{- end }}
