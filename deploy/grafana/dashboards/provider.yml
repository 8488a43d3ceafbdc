apiVersion: 1

providers:
  - name: argand
    type: file
    options:
      path: /etc/grafana/provisioning/dashboards
