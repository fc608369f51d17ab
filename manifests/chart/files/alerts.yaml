# Prometheus alert rules for churnguard. docs/monitoring.md has an entry for each.
groups:
  - name: churnguard
    rules:
      - alert: ChurnguardRecreateLoop
        expr: |
          sum by (controller, resource) (increase(churnguard_requests_total{verdict="recreate", resource!~"pods|jobs.batch"}[15m])) > 10
          and on () sum(churnguard_findings{kind="recreate"}) > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: A controller keeps deleting and re-creating unchanged objects.
          description: "{{ $labels.controller }} keeps re-creating {{ $labels.resource }}. Run `churnguard report`."
      - alert: ChurnguardWastedWrites
        expr: |
          sum by (controller, resource) (rate(churnguard_requests_total{verdict=~"no_op|cosmetic"}[5m])) > 1
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: A controller makes more than one write a second that changes nothing.
          description: "{{ $labels.controller }} keeps rewriting {{ $labels.resource }}. Run `churnguard report`."
      - alert: ChurnguardSevereFinding
        expr: |
          sum by (kind) (churnguard_findings{severity="high"}) > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: Harmful churn is going on.
          description: "A severe {{ $labels.kind }} finding is open. Run `churnguard report --severity high`."
      - alert: ChurnguardRejectingWrites
        expr: |
          sum by (controller, resource) (increase(churnguard_requests_total{action="rejected"}[10m])) > 0
        for: 30m
        labels:
          severity: info
        annotations:
          summary: The guard has been holding back a loop for half an hour.
          description: "Writes by {{ $labels.controller }} to {{ $labels.resource }} are being rejected."
      - alert: ChurnguardDown
        expr: |
          absent(churnguard_build_info)
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: No replica of the guard is being scraped.
          description: "Writes pass unwatched. Run `churnguard doctor`."
      - alert: ChurnguardNotCalled
        expr: |
          max(churnguard_probe_success) == 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: The API server is not calling the guard.
          description: "The guard runs, but its probe does not arrive. Run `churnguard doctor`."
      - alert: ChurnguardSeveralActive
        expr: |
          sum(churnguard_active) > 1
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: More than one replica is active.
          description: "A DELETE and its CREATE may reach different replicas, so loops can be missed."
      - alert: ChurnguardCertificateExpiring
        expr: |
          min(churnguard_certificate_expiry_timestamp_seconds > 0) - time() < 7 * 86400
        for: 1h
        labels:
          severity: warning
        annotations:
          summary: The serving certificate expires within a week.
          description: "Once it has expired the API server stops calling the guard."
      - alert: ChurnguardCertificateReloadFailed
        expr: |
          min(churnguard_certificate_last_reload_successful) == 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: The guard cannot load its new certificate.
          description: "It still serves the last good one. The cause is in its log."
      - alert: ChurnguardConfigReloadFailed
        expr: |
          min(churnguard_config_last_reload_successful) == 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: The guard cannot load its new configuration.
          description: "It still uses the last good one, and would not start again. The cause is in its log."
      - alert: ChurnguardWritesUnexamined
        expr: |
          sum by (cause) (rate(churnguard_unexamined_total[5m]))
          / on () group_left () sum(rate(churnguard_review_duration_seconds_count[5m])) > 0.05
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: More than 5% of writes pass unexamined.
          description: "The cause is {{ $labels.cause }}."
      - alert: ChurnguardMemoryFull
        expr: |
          sum(increase(churnguard_memory_dropped_total[30m])) > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: The guard's memory is full, and it is dropping what it found.
          description: "Reports are incomplete, and churnguard check cannot pass. Raise memoryMiB."
      - alert: ChurnguardSlow
        expr: |
          histogram_quantile(0.99, sum by (le) (rate(churnguard_review_duration_seconds_bucket[5m]))) > 0.05
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: The guard is slowing writes.
          description: "One review in a hundred takes more than 50 ms."
      - alert: ChurnguardCannotWrite
        expr: |
          sum(increase(churnguard_cluster_write_errors_total[5m])) > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: The guard's own writes to the API server keep failing.
          description: "Reports and Events may be out of date. The cause is in its log."
