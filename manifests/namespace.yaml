apiVersion: v1
kind: Namespace
metadata:
  name: churnguard-system
  labels:
    pod-security.kubernetes.io/enforce: restricted
