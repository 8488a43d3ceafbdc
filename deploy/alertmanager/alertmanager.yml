# Alerts show on Alertmanager's own page and go no further. To be paged, give the receiver an integration, as
# docs/paging.md shows.
templates: [slack.tmpl]

route:
  receiver: nobody
  # Incidents share a group, so a storm is one message and not one for each machine.
  group_by: [alertname, topic]
  group_wait: 10s
  group_interval: 30s

receivers:
  - name: nobody
