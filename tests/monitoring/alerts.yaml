# Cases for `promtool test rules`. In each, the unit `well` comes close to the alert and must not raise it.
rule_files: [../../charts/weir/monitoring/alerts.yaml]
evaluation_interval: 1m

tests:
  - interval: 1m
    input_series:
      - {series: 'weir_controller_leader{pod="a"}', values: 1x4 0 0x4 0x5 stale}
      - {series: 'weir_controller_leader{pod="b"}', values: 0x4 0 1x4 0x5 stale}
    alert_rule_test:
      - {alertname: WeirNoLeader, eval_time: 7m}
      - &leaderless
        alertname: WeirNoLeader
        eval_time: 14m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: "No controller leads. Workers carry on, but rolls and edits wait."}
      - {<<: *leaderless, eval_time: 30m}

  - interval: 1m
    input_series:
      - {series: 'up{weir_component="worker", namespace="n", pod="ill"}', values: 0x10}
      - {series: 'up{weir_component="worker", namespace="n", pod="well"}', values: 1x6 0x3}
      - {series: 'up{namespace="n", pod="stranger"}', values: 0x10}
    alert_rule_test:
      - alertname: WeirPodDown
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, weir_component: worker, namespace: "n", pod: ill}
            exp_annotations: {summary: The worker pod n/ill does not answer.}

  - interval: 1m
    input_series:
      - {series: 'weir_resource_ready{kind="Pipeline", namespace="n", name="ill", reason="Starting"}', values: 0x5 stale}
      - {series: 'weir_resource_ready{kind="Pipeline", namespace="n", name="ill", reason="Waiting"}', values: _x6 0x6}
      - {series: 'weir_resource_ready{kind="Pipeline", namespace="n", name="well", reason="Suspended"}', values: 0x12}
    alert_rule_test:
      - alertname: WeirNotReady
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: warning, kind: Pipeline, namespace: "n", name: ill}
            exp_annotations: {summary: Pipeline n/ill is not ready. Its Ready condition says why.}

  - interval: 30s
    input_series:
      - {series: 'weir_unit_failures_total{namespace="n", pipeline="p", unit="ill"}', values: 0+2x20 40x10}
      - {series: 'weir_unit_failures_total{namespace="n", pipeline="p", unit="well"}', values: 0x12 0+2x4 8x20}
    alert_rule_test:
      - alertname: WeirUnitFailing
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: critical, namespace: "n", pipeline: p, unit: ill}
            exp_annotations: {summary: n/p.ill keeps stopping. Its status says why.}
      - {alertname: WeirUnitFailing, eval_time: 14m}

  - interval: 1m
    input_series:
      - {series: 'weir_lag_messages{namespace="n", pipeline="p", unit="topic"}', values: 5x20}
      - {series: 'weir_bytes_read_total{namespace="n", pipeline="p", unit="topic"}', values: 9x20}
      - {series: 'weir_unit_running{namespace="n", pipeline="p", unit="topic"}', values: 1x20}
      - {series: 'weir_lag_messages{namespace="n", pipeline="p", unit="files"}', values: 0x20}
      - {series: 'weir_backlog_bytes{namespace="n", pipeline="p", unit="files"}', values: 5x20}
      - {series: 'weir_bytes_read_total{namespace="n", pipeline="p", unit="files"}', values: 9x20}
      - {series: 'weir_unit_running{namespace="n", pipeline="p", unit="files"}', values: 1x20}
      - {series: 'weir_lag_messages{namespace="n", pipeline="p", unit="well"}', values: 5x20}
      - {series: 'weir_bytes_read_total{namespace="n", pipeline="p", unit="well", pod="a"}', values: 9x20}
      - {series: 'weir_bytes_read_total{namespace="n", pipeline="p", unit="well", pod="b"}', values: 0+1x20}
      - {series: 'weir_unit_running{namespace="n", pipeline="p", unit="well"}', values: 1x20}
      - {series: 'weir_lag_messages{namespace="n", pipeline="p", unit="idle"}', values: 0x20}
      - {series: 'weir_bytes_read_total{namespace="n", pipeline="p", unit="idle"}', values: 9x20}
      - {series: 'weir_unit_running{namespace="n", pipeline="p", unit="idle"}', values: 1x20}
    alert_rule_test:
      - alertname: WeirUnitStalled
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: critical, namespace: "n", pipeline: p, unit: topic}
            exp_annotations: {summary: "n/p.topic has input waiting, and reads none."}
          - exp_labels: {severity: critical, namespace: "n", pipeline: p, unit: files}
            exp_annotations: {summary: "n/p.files has input waiting, and reads none."}

  - interval: 1m
    input_series:
      - {series: 'weir_lag_messages{namespace="n", pipeline="p", unit="topic"}', values: 200000+1000x20}
      - {series: 'weir_backlog_bytes{namespace="n", pipeline="p", unit="files"}', values: 2000000000+1000x20}
      - {series: 'weir_lag_messages{namespace="n", pipeline="p", unit="well"}', values: 900000-1000x20}
      - {series: 'weir_backlog_bytes{namespace="n", pipeline="p", unit="well"}', values: 0+1000x20}
    alert_rule_test:
      - alertname: WeirFallingBehind
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: "n", pipeline: p, unit: topic}
            exp_annotations: {summary: n/p.topic has a large backlog that is growing.}
          - exp_labels: {severity: warning, namespace: "n", pipeline: p, unit: files}
            exp_annotations: {summary: n/p.files has a large backlog that is growing.}

  - interval: 1m
    input_series:
      - {series: 'weir_rows_read_total{namespace="n", pipeline="p", unit="ill"}', values: 0+1000x30}
      - {series: 'weir_rows_rejected_total{namespace="n", pipeline="p", unit="ill"}', values: 0+8x30}
      - {series: 'weir_rows_read_total{namespace="n", pipeline="p", unit="well"}', values: 0+1000x30}
      - {series: 'weir_rows_rejected_total{namespace="n", pipeline="p", unit="well"}', values: 0+4x30}
    alert_rule_test:
      - alertname: WeirRowsRejected
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: "n", pipeline: p, unit: ill}
            exp_annotations: {summary: n/p.ill rejects 0.8% of its rows.}

  - interval: 1m
    input_series:
      - {series: 'weir_checkpoint_seconds_sum{namespace="n", pipeline="p", unit="ill"}', values: 0+48x30}
      - {series: 'weir_checkpoint_seconds_count{namespace="n", pipeline="p", unit="ill"}', values: 0+3x30}
      - {series: 'weir_checkpoint_seconds_sum{namespace="n", pipeline="p", unit="well"}', values: 0+48x30}
      - {series: 'weir_checkpoint_seconds_count{namespace="n", pipeline="p", unit="well"}', values: 0+6x30}
    alert_rule_test:
      - alertname: WeirSlowCheckpoints
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: "n", pipeline: p, unit: ill}
            exp_annotations: {summary: n/p.ill takes 16s to checkpoint.}
