# For `promtool test rules`: each alert fires when it should, and not on its healthy look-alike.
rule_files:
  - ../../manifests/chart/files/alerts.yaml
evaluation_interval: 1m
tests:
  - name: a lasting recreate loop fires, but not re-run Jobs or a single burst
    interval: 1m
    input_series:
      - series: 'churnguard_requests_total{controller="looper", resource="secrets", verdict="recreate", action="annotated"}'
        values: 0+15x60
      - series: 'churnguard_requests_total{controller="runner", resource="jobs.batch", verdict="recreate", action="allowed"}'
        values: 0+15x60
      - series: 'churnguard_requests_total{controller="restorer", resource="secrets", verdict="recreate", action="allowed"}'
        values: 0 0 100+0x58
      - series: 'churnguard_findings{kind="recreate", severity="high"}'
        values: 1+0x40 0+0x20
    alert_rule_test:
      - {alertname: ChurnguardRecreateLoop, eval_time: 10m, exp_alerts: []}
      - alertname: ChurnguardRecreateLoop
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning, controller: looper, resource: secrets}
            exp_annotations:
              summary: A controller keeps deleting and re-creating unchanged objects.
              description: "looper keeps re-creating secrets. Run `churnguard report`."
      - {alertname: ChurnguardRecreateLoop, eval_time: 50m, exp_alerts: []}

  - name: fast no-ops fire, but not slow ones or real changes
    interval: 1m
    input_series:
      - series: 'churnguard_requests_total{controller="looper", resource="services", verdict="no_op", action="allowed"}'
        values: 0+600x30
      - series: 'churnguard_requests_total{controller="slow", resource="services", verdict="no_op", action="allowed"}'
        values: 0+6x30
      - series: 'churnguard_requests_total{controller="busy", resource="services", verdict="changed", action="allowed"}'
        values: 0+6000x30
    alert_rule_test:
      - {alertname: ChurnguardWastedWrites, eval_time: 10m, exp_alerts: []}
      - alertname: ChurnguardWastedWrites
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: warning, controller: looper, resource: services}
            exp_annotations:
              summary: A controller makes more than one write a second that changes nothing.
              description: "looper keeps rewriting services. Run `churnguard report`."

  - name: only severe findings fire, and they resolve
    interval: 1m
    input_series:
      - series: 'churnguard_findings{kind="fight", severity="high"}'
        values: 1+0x20 0+0x10
      - series: 'churnguard_findings{kind="no_op", severity="low"}'
        values: 9+0x30
    alert_rule_test:
      - alertname: ChurnguardSevereFinding
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, kind: fight}
            exp_annotations:
              summary: Harmful churn is going on.
              description: "A severe fight finding is open. Run `churnguard report --severity high`."
      - {alertname: ChurnguardSevereFinding, eval_time: 25m, exp_alerts: []}

  - name: lasting rejections fire, but not one breaker
    interval: 1m
    input_series:
      - series: 'churnguard_requests_total{controller="looper", resource="secrets", verdict="recreate", action="rejected"}'
        values: 0+5x60
      - series: 'churnguard_requests_total{controller="once", resource="secrets", verdict="no_op", action="rejected"}'
        values: 0 12+0x59
    alert_rule_test:
      - {alertname: ChurnguardRejectingWrites, eval_time: 20m, exp_alerts: []}
      - alertname: ChurnguardRejectingWrites
        eval_time: 45m
        exp_alerts:
          - exp_labels: {severity: info, controller: looper, resource: secrets}
            exp_annotations:
              summary: The guard has been holding back a loop for half an hour.
              description: "Writes by looper to secrets are being rejected."

  - name: a guard that is gone
    interval: 1m
    input_series:
      - series: 'churnguard_build_info{version="1"}'
        values: 1+0x20 stale
    alert_rule_test:
      - {alertname: ChurnguardDown, eval_time: 20m, exp_alerts: []}
      - alertname: ChurnguardDown
        eval_time: 35m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: No replica of the guard is being scraped.
              description: "Writes pass unwatched. Run `churnguard doctor`."

  - name: a standby's probe does not count, the active replica's does
    interval: 1m
    input_series:
      - series: 'churnguard_probe_success{pod="active"}'
        values: 1+0x20 0+0x10
      - series: 'churnguard_probe_success{pod="standby"}'
        values: 0+0x30
    alert_rule_test:
      - {alertname: ChurnguardNotCalled, eval_time: 20m, exp_alerts: []}
      - alertname: ChurnguardNotCalled
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: The API server is not calling the guard.
              description: "The guard runs, but its probe does not arrive. Run `churnguard doctor`."

  - name: two active replicas fire, but not a handover
    interval: 1m
    input_series:
      - series: 'churnguard_active{pod="a"}'
        values: 1+0x5 0+0x9 1+0x15
      - series: 'churnguard_active{pod="b"}'
        values: 0+0x4 1+0x25
    alert_rule_test:
      - {alertname: ChurnguardSeveralActive, eval_time: 12m, exp_alerts: []}
      - alertname: ChurnguardSeveralActive
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: More than one replica is active.
              description: "A DELETE and its CREATE may reach different replicas, so loops can be missed."

  - name: a certificate enters its last week, and a replica without one is ignored
    interval: 1m
    input_series:
      - series: 'churnguard_certificate_expiry_timestamp_seconds{pod="a"}'
        values: 610200+0x180
      - series: 'churnguard_certificate_expiry_timestamp_seconds{pod="b"}'
        values: 0+0x180
    alert_rule_test:
      - {alertname: ChurnguardCertificateExpiring, eval_time: 80m, exp_alerts: []}
      - alertname: ChurnguardCertificateExpiring
        eval_time: 170m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: The serving certificate expires within a week.
              description: "Once it has expired the API server stops calling the guard."

  - name: failed reloads
    interval: 1m
    input_series:
      - series: 'churnguard_certificate_last_reload_successful'
        values: 1+0x20 0+0x20
      - series: 'churnguard_config_last_reload_successful'
        values: 1+0x20 0+0x20
    alert_rule_test:
      - {alertname: ChurnguardCertificateReloadFailed, eval_time: 20m, exp_alerts: []}
      - {alertname: ChurnguardConfigReloadFailed, eval_time: 20m, exp_alerts: []}
      - alertname: ChurnguardCertificateReloadFailed
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: The guard cannot load its new certificate.
              description: "It still serves the last good one. The cause is in its log."
      - alertname: ChurnguardConfigReloadFailed
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: The guard cannot load its new configuration.
              description: "It still uses the last good one, and would not start again. The cause is in its log."

  - name: shed load fires, but not the odd large object
    interval: 1m
    input_series:
      - series: 'churnguard_review_duration_seconds_count{stage="validate"}'
        values: 0+1000x30
      - series: 'churnguard_unexamined_total{cause="overloaded"}'
        values: 0+200x30
      - series: 'churnguard_unexamined_total{cause="too_large"}'
        values: 0+1x30
    alert_rule_test:
      - alertname: ChurnguardWritesUnexamined
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: warning, cause: overloaded}
            exp_annotations:
              summary: More than 5% of writes pass unexamined.
              description: "The cause is overloaded."

  - name: the memory is full for a while
    interval: 1m
    input_series:
      - series: 'churnguard_memory_dropped_total{what="histories"}'
        values: 0x10 500+0x60
    alert_rule_test:
      - {alertname: ChurnguardMemoryFull, eval_time: 10m, exp_alerts: []}
      - alertname: ChurnguardMemoryFull
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: The guard's memory is full, and it is dropping what it found.
              description: "Reports are incomplete, and churnguard check cannot pass. Raise memoryMiB."
      - {alertname: ChurnguardMemoryFull, eval_time: 50m, exp_alerts: []}

  - name: reviews turn slow
    interval: 1m
    input_series:
      - series: 'churnguard_review_duration_seconds_bucket{le="0.001"}'
        values: 0+100x20 2000+0x30
      - series: 'churnguard_review_duration_seconds_bucket{le="0.1"}'
        values: 0+100x51
      - series: 'churnguard_review_duration_seconds_bucket{le="+Inf"}'
        values: 0+100x51
    alert_rule_test:
      - {alertname: ChurnguardSlow, eval_time: 20m, exp_alerts: []}
      - alertname: ChurnguardSlow
        eval_time: 45m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: The guard is slowing writes.
              description: "One review in a hundred takes more than 50 ms."

  - name: lasting write errors fire, but not one
    interval: 1m
    input_series:
      - series: 'churnguard_cluster_write_errors_total'
        values: 0 1+0x19 2+3x25
    alert_rule_test:
      - {alertname: ChurnguardCannotWrite, eval_time: 18m, exp_alerts: []}
      - alertname: ChurnguardCannotWrite
        eval_time: 45m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: The guard's own writes to the API server keep failing.
              description: "Reports and Events may be out of date. The cause is in its log."
