# Tested by: promtool test rules deploy/prometheus/rules.test.yml
groups:
  - name: argand
    rules:
      # A replica may do nothing but pass records on to other shards, and that is progress too.
      - record: instance:argand_records:rate2m
        expr: sum without (outcome) (rate(argand_messages_total[2m])) + rate(argand_forwarded_records_total[2m])

      # A stopped container leaves DNS, and its `up` series ends. While any replica answers, it takes the shards.
      - alert: ArgandDown
        expr: absent(up{job="argand"} == 1)
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: No replica of Argand answers.
          description: See whether the service is running. If it keeps exiting, its log ends with the cause.

      # A replica that has lost the broker, or keeps restoring, reports no lag. A standby is ready and has none.
      - alert: ArgandStalled
        expr: |
          (
            argand_consumer_lag > 0
            or argand_ready == 0
            or sum without (kind) (increase(argand_errors_total{kind="kafka"}[2m])) > 0
          )
          unless instance:argand_records:rate2m > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} has committed no input for over 5 minutes."
          description: Input is waiting, or the replica is not ready, or Kafka keeps failing. Its log says which.

      # Compares the troughs, so that a burst or a backlog that is draining does not count.
      - alert: ArgandLagGrowing
        expr: |
          min_over_time(argand_consumer_lag[5m]) > min_over_time(argand_consumer_lag[5m] offset 5m)
          and argand_consumer_lag > 1000
          and argand_consumer_lag > 30 * (instance:argand_records:rate2m > 0)
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is falling behind, by {{ $value | humanize }} offsets or more."
          description: Input comes faster than it is mapped. What expires before it is read is lost.

      - alert: ArgandRejecting
        expr: |
          sum by (job) (rate(argand_messages_total{outcome="rejected"}[5m]))
            / sum by (job) (rate(argand_messages_total[5m])) > 0.05
          and sum by (job) (increase(argand_messages_total{outcome="rejected"}[1h])) >= 10
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the input is rejected."
          description: Each record in the rejected topic gives its reason.

      # A checkpoint's age says nothing: idle shards write none, and many maps stretch the interval.
      # The first record after a lull is overdue for a moment, which `for` lets pass.
      - alert: ArgandCheckpointStale
        expr: time() - (argand_checkpoint_due_timestamp_seconds > 0) > 120
        for: 3m
        labels: {severity: warning}
        annotations:
          summary: "A checkpoint of {{ $labels.instance }} is {{ $value | humanizeDuration }} overdue."
          description: A restore must replay all input since the last checkpoint. See the replica's log.

      # The service judges the feed against its own habit. No machine's incident tells of this.
      - alert: ArgandFeedOutage
        expr: argand_feed_outage == 1
        labels: {severity: critical}
        annotations:
          summary: "No machine of {{ $labels.instance }} is reporting."
          description: The input topic has been quiet for far longer than usual. Look at the gateways and producers.

      # An alarm opens only once the strangeness has lasted, so there is no `for`. The window keeps
      # a restart or a handover from announcing the same alarms again.
      - alert: ArgandAlarmsOpen
        expr: max_over_time(sum by (job) (argand_open_alarms)[3m:15s]) > 0
        labels: {severity: warning}
        annotations:
          summary: "Open alarms: {{ $value }}."
          description: The page and the alerts topic say which, and why.

      # A stopped container's `up` series ends, so the last case looks for a notifier that was there and has gone.
      - alert: ArgandNotifierDown
        expr: |
          argand_notify_healthy == 0
          or up{job="argand-notify"} == 0
          or (group by (job) (last_over_time(up{job="argand-notify"}[1d])) unless on (job) up{job="argand-notify"})
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: Incidents might not reach anyone.
          description: >-
            The notifier is not running, cannot read Kafka, or has had all its recent posts fail. If it has only one
            event to post, the fault may be that event's and not the receiver's. Its log gives the cause.

      - alert: ArgandPagesLate
        expr: argand_notify_longest_wait_seconds > 60
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "A page has waited {{ $value | humanizeDuration }} in {{ $labels.instance }}."
          description: The receiver is down or slow, or keeps failing one event. The notifier's log names the event.

      - alert: ArgandPagesDropped
        expr: increase(argand_notify_events_total{outcome="dropped"}[1h]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has dropped a page."
          description: The receiver failed it for an hour while it accepted others. The notifier's log names the event.
