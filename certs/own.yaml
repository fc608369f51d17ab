# Chart values: you supply the certificate in a Secret, and renew it there.
certificate:
  source: secret
  secretName: churnguard-own
