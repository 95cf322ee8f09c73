# Prometheus rules for the noise and self collectors. The limits suit a tuned core; set your own.
# They assume that Prometheus scrapes each node. Behind a relay, replace instance with hostname.
groups:
  - name: quietcore
    rules:
      - alert: CoreIsNoisy
        expr: >
          sum without (kind) (rate(noise_time_total[5m])) / rate(noise_runtime_total[5m]) > 0.001
        for: 10m
        annotations:
          summary: CPU {{ $labels.hwthread }} of {{ $labels.instance }} loses {{ $value | humanizePercentage }} of its time
      - alert: CoreHadALongGap
        expr: >
          increase(noise_gap_count[5m])
          - ignoring (le) increase(noise_gap_bucket{le="0.001"}[5m]) > 0
        annotations:
          summary: CPU {{ $labels.hwthread }} of {{ $labels.instance }} had a gap of over 1 ms
      - alert: NoiseIsNotFullyMeasured
        expr: increase(noise_lost_events_total[5m]) > 0
        annotations:
          summary: Trace events of CPU {{ $labels.hwthread }} of {{ $labels.instance }} were lost
      - alert: SinkIsFailing
        expr: increase(agent_failures_total{part=~"sink.*"}[5m]) > 0
        for: 10m
        annotations:
          summary: "{{ $labels.part }} of {{ $labels.instance }} cannot deliver"
