# Chart values: cert-manager issues and renews the certificate.
certificate:
  source: cert-manager
  # Leave this out, and the chart adds a self-signed Issuer.
  issuerRef:
    kind: ClusterIssuer
    name: internal-ca
