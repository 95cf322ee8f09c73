# Rules for the noise and self collectors, for Prometheus or vmalert. The limits suit tuned cores;
# set your own. Each rule serves scraped, relayed and pushed series, and puts the node's name in the
# label "node". docs/dashboard.md explains how.
groups:
  - name: quietcore
    rules:
      - alert: NodeIsNoisy
        expr: |
          max by (cluster, node) (label_replace(label_replace(
            avg_over_time({__name__=~"noise_node_percent(_value)?"}[5m]),
            "node", "$1", "instance", "(.+)"), "node", "$1", "hostname", "(.+)")) / 100 > 0.01
        for: 10m
        annotations:
          summary: "{{ $labels.node }} loses {{ $value | humanizePercentage }} of its time"
      - alert: NodeIsThrottled
        expr: |
          max by (cluster, node) (label_replace(label_replace(
            max_over_time({__name__=~"noise_node_thermal_throttles(_value)?"}[5m]),
            "node", "$1", "instance", "(.+)"), "node", "$1", "hostname", "(.+)")) > 0
        for: 10m
        annotations:
          summary: "{{ $labels.node }} is throttled because it is too hot"
      - alert: CoreIsNoisy
        expr: |
          max by (cluster, node, hwthread) (label_replace(label_replace(label_replace(
            avg_over_time({__name__=~"noise_percent(_value)?"}[5m]),
            "node", "$1", "instance", "(.+)"), "node", "$1", "hostname", "(.+)"),
            "hwthread", "$1", "type-id", "(.+)")) / 100 > 0.001
        for: 10m
        annotations:
          summary: CPU {{ $labels.hwthread }} of {{ $labels.node }} loses {{ $value | humanizePercentage }} of its time
      # A scrape can miss an interval's longest gap, so scraped series are judged by the histogram.
      - alert: CoreHadALongGap
        expr: |
          max by (cluster, node, hwthread) (label_replace(label_replace(label_replace(
            increase(noise_gap_count[5m]) - ignoring (le) increase(noise_gap_bucket{le="0.001"}[5m]) > 0
              or max_over_time(noise_max_gap_value[5m]) > 0.001,
            "node", "$1", "instance", "(.+)"), "node", "$1", "hostname", "(.+)"),
            "hwthread", "$1", "type-id", "(.+)"))
        annotations:
          summary: CPU {{ $labels.hwthread }} of {{ $labels.node }} had a gap of over 1 ms
      - alert: NoiseIsNotFullyMeasured
        expr: |
          max by (cluster, node, hwthread) (label_replace(label_replace(label_replace(
            increase({__name__=~"noise_lost_events_(total|value)"}[5m]),
            "node", "$1", "instance", "(.+)"), "node", "$1", "hostname", "(.+)"),
            "hwthread", "$1", "type-id", "(.+)")) > 0
        annotations:
          summary: Trace events of CPU {{ $labels.hwthread }} of {{ $labels.node }} were lost
      # A selector cannot name "stype-id", so pushed series of sinks are marked and the rest removed.
      - alert: SinkIsFailing
        expr: |
          max by (cluster, node, part) (label_replace(label_replace(label_replace(
            increase(agent_failures_total{part=~"sink.*"}[5m])
              or (label_replace(increase(agent_failures_value[5m]), "stype", "sink", "stype-id", "sink.*")
                  unless increase(agent_failures_value[5m])),
            "node", "$1", "instance", "(.+)"), "node", "$1", "hostname", "(.+)"),
            "part", "$1", "stype-id", "(.+)")) > 0
        for: 10m
        annotations:
          summary: "{{ $labels.part }} of {{ $labels.node }} cannot deliver"
