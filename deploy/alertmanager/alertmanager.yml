# Alerts show on Alertmanager's own page and go no further. To be paged, give the receiver an integration.
route:
  receiver: nobody
  group_by: [alertname, key]

receivers:
  - name: nobody
