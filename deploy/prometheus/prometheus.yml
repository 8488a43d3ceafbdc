global:
  scrape_interval: 5s
  evaluation_interval: 15s

rule_files: [rules.yml]

alerting:
  alertmanagers:
    - static_configs:
        - targets: ["alertmanager:9093"]

scrape_configs:
  - job_name: argand
    # Compose's DNS has one A record for each replica; a static target would reach only one of them.
    dns_sd_configs:
      - names: [argand]
        type: A
        port: 8000
        refresh_interval: 10s

  - job_name: argand-notify
    dns_sd_configs:
      - names: [notify]
        type: A
        port: 8001
        refresh_interval: 10s
