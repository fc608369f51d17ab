# Chart values: OpenShift's service CA issues and renews the certificate.
certificate:
  source: openshift
