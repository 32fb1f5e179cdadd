groups:
  - name: weir
    rules:
      - alert: WeirNoLeader
        expr: absent(weir_controller_leader == 1)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No controller leads. Workers carry on, but rolls and edits wait.

      - alert: WeirPodDown
        expr: up{weir_component!=""} == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The {{ $labels.weir_component }} pod {{ $labels.namespace }}/{{ $labels.pod }} does not answer."

      # The reason is left out, so that a change from one trouble to another does not start the wait again.
      - alert: WeirNotReady
        expr: max by (kind, namespace, name) (weir_resource_ready{reason!~"Stopped|Suspended"}) == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.kind }} {{ $labels.namespace }}/{{ $labels.name }} is not ready. Its Ready condition says why."

      # A unit that has stopped tries again at least every 15 s, so its failures keep rising.
      - alert: WeirUnitFailing
        expr: sum by (namespace, pipeline, unit) (increase(weir_unit_failures_total[2m])) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.pipeline }}.{{ $labels.unit }} keeps stopping. Its status says why."

      - alert: WeirUnitStalled
        expr: |
          (
            max by (namespace, pipeline, unit) (weir_lag_messages) > 0
            or max by (namespace, pipeline, unit) (weir_backlog_bytes) > 0
          )
          and sum by (namespace, pipeline, unit) (increase(weir_bytes_read_total[5m])) == 0
          and max by (namespace, pipeline, unit) (weir_unit_running) == 1
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.pipeline }}.{{ $labels.unit }} has input waiting, and reads none."

      - alert: WeirFallingBehind
        expr: |
          max by (namespace, pipeline, unit) (
            (weir_lag_messages > 100000 and deriv(weir_lag_messages[10m]) > 0)
            or (weir_backlog_bytes > 2^30 and deriv(weir_backlog_bytes[10m]) > 0)
          )
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.pipeline }}.{{ $labels.unit }} has a large backlog that is growing."

      # At 1% of a term, a unit stops unless its `maxRejected` says otherwise.
      - alert: WeirRowsRejected
        expr: |
          sum by (namespace, pipeline, unit) (rate(weir_rows_rejected_total[15m]))
          / sum by (namespace, pipeline, unit) (rate(weir_rows_read_total[15m])) > 0.005
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.pipeline }}.{{ $labels.unit }} rejects {{ $value | humanizePercentage }} of its rows."

      - alert: WeirSlowCheckpoints
        expr: |
          sum by (namespace, pipeline, unit) (rate(weir_checkpoint_seconds_sum[10m]))
          / sum by (namespace, pipeline, unit) (rate(weir_checkpoint_seconds_count[10m])) > 10
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.pipeline }}.{{ $labels.unit }} takes {{ $value | humanizeDuration }} to checkpoint."
