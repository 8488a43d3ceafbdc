# Kafka, the service, simulated pumps, paging and monitoring on one machine. See docs/deployment.md.
# Nothing here asks for a password, so every port is published on loopback only.
name: argand

x-common: &common
  restart: unless-stopped
  security_opt: ["no-new-privileges:true"]
  logging:
    driver: local # rotates, unlike the default

x-argand: &argand
  <<: *common
  build:
    context: .
    dockerfile: deploy/Dockerfile
  init: true
  cap_drop: [ALL]
  depends_on:
    kafka:
      condition: service_healthy

x-healthz: &healthz
  # The image has no curl, and urllib would follow any proxy that Docker passes in.
  test:
    - CMD
    - python
    - -c
    - |
      import http.client, os, sys
      service = http.client.HTTPConnection("127.0.0.1", int(os.environ["ARGAND_HTTP_PORT"]), timeout=4)
      service.request("GET", "/healthz")
      sys.exit(service.getresponse().status != 200)
  interval: 10s
  timeout: 5s
  retries: 3
  start_period: 60s

services:
  kafka:
    <<: *common
    image: apache/kafka:4.2.2
    environment:
      CLUSTER_ID: YXJnYW5kLWNvbXBvc2UtMQ
      KAFKA_NODE_ID: "1"
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@127.0.0.1:9093
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      # Clients go on to the address that a listener advertises, so containers and the host need one each.
      KAFKA_LISTENERS: CONTAINERS://:19092,HOST://:9092,CONTROLLER://127.0.0.1:9093
      KAFKA_ADVERTISED_LISTENERS: CONTAINERS://kafka:19092,HOST://127.0.0.1:${BROKER_PORT:-9092}
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: CONTAINERS:PLAINTEXT,HOST:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: CONTAINERS
      # With the defaults of three replicas, groups and transactions never start on one node.
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: "1"
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: "1"
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: "1"
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: "0"
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      # The feed never ends: keep 1 GiB of each partition, in segments of 128 MiB.
      KAFKA_LOG_RETENTION_BYTES: "1073741824"
      KAFKA_LOG_SEGMENT_BYTES: "134217728"
    ports: ["127.0.0.1:${BROKER_PORT:-9092}:9092"]
    volumes: ["kafka-data:/var/lib/kafka/data"]
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-broker-api-versions.sh, --bootstrap-server, "kafka:19092"]
      interval: 15s
      timeout: 15s
      retries: 4
      start_period: 90s
    stop_grace_period: 30s

  argand:
    <<: *argand
    command: [serve]
    environment:
      ARGAND_BROKERS: kafka:19092
      ARGAND_INPUT_TOPIC: readings
      ARGAND_OUTPUT_TOPIC: coordinates
      ARGAND_GROUP: argand
      ARGAND_HTTP_HOST: 0.0.0.0
      ARGAND_HTTP_PORT: "8000"
      # Set these in .env. An empty variable leaves the option at its default.
      ARGAND_ALLOWED_HOST: ${ARGAND_ALLOWED_HOST:-}
      ARGAND_COMMIT_INTERVAL: ${ARGAND_COMMIT_INTERVAL:-}
      ARGAND_PAGE_TOKEN: ${ARGAND_PAGE_TOKEN:-}
      ARGAND_PAGE_DISK_MB: ${ARGAND_PAGE_DISK_MB:-}
    volumes: ["page-data:/var/lib/argand"] # Each replica has its own file there.
    # Replicas need a port each, so SERVICE_PORT may be a range such as 8000-8003.
    ports: ["127.0.0.1:${SERVICE_PORT:-8000}:8000"]
    healthcheck: *healthz
    # The service takes up to 20 s to commit its last checkpoint; Docker's default would kill it after 10.
    stop_grace_period: 30s

  feed:
    <<: *argand
    command: [feed, --topic, readings, --rate, "200"]
    environment:
      ARGAND_BROKERS: kafka:19092

  notify:
    <<: *argand
    command: [notify]
    environment:
      ARGAND_BROKERS: kafka:19092
      ARGAND_OUTPUT_TOPIC: coordinates
      # To page somewhere else, set these in .env, which git ignores. See docs/paging.md.
      ARGAND_URL: ${NOTIFY_URL:-http://alertmanager:9093}
      ARGAND_STYLE: ${NOTIFY_STYLE:-alertmanager}
      ARGAND_PAGE_URL: ${PAGE_URL:-http://127.0.0.1:8000}
      ARGAND_HTTP_HOST: 0.0.0.0
      ARGAND_HTTP_PORT: "8001"
    healthcheck: *healthz
    stop_grace_period: 15s

  alertmanager:
    <<: *common
    image: prom/alertmanager:v0.28.1
    command:
      - --config.file=/etc/alertmanager/alertmanager.yml
      - --storage.path=/alertmanager
      - --web.external-url=http://127.0.0.1:${ALERTMANAGER_PORT:-9093} # or its links would name the container
      - --cluster.listen-address= # one node has nobody to gossip with
    cap_drop: [ALL]
    ports: ["127.0.0.1:${ALERTMANAGER_PORT:-9093}:9093"]
    volumes:
      - ./deploy/alertmanager:/etc/alertmanager:ro
      - alertmanager-data:/alertmanager
    healthcheck:
      test: [CMD, amtool, "--alertmanager.url=http://127.0.0.1:9093", config, show]
      interval: 10s
      timeout: 5s
      retries: 3
      start_period: 30s

  prometheus:
    <<: *common
    image: prom/prometheus:v3.5.2
    command:
      - --config.file=/etc/prometheus/prometheus.yml
      - --storage.tsdb.path=/prometheus
      - --storage.tsdb.retention.size=1GB
      - --web.external-url=http://127.0.0.1:${PROMETHEUS_PORT:-9090}
    cap_drop: [ALL]
    ports: ["127.0.0.1:${PROMETHEUS_PORT:-9090}:9090"]
    volumes:
      - ./deploy/prometheus:/etc/prometheus:ro
      - prometheus-data:/prometheus
    healthcheck:
      test: [CMD, promtool, query, instant, "http://127.0.0.1:9090", up]
      interval: 10s
      timeout: 5s
      retries: 3
      start_period: 30s

  grafana:
    <<: *common
    image: grafana/grafana:12.3.1
    environment:
      # Visitors may look but not edit. There is no account, and no way to log in.
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_ANONYMOUS_ORG_ROLE: Viewer
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_AUTH_BASIC_ENABLED: "false"
      # By default each of these makes Grafana or the browser call an outside host.
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_ANALYTICS_CHECK_FOR_PLUGIN_UPDATES: "false"
      GF_NEWS_NEWS_FEED_ENABLED: "false"
      GF_PLUGINS_PLUGIN_ADMIN_ENABLED: "false"
      GF_PLUGINS_PREINSTALL_DISABLED: "true"
      GF_PLUGINS_PUBLIC_KEY_RETRIEVAL_DISABLED: "true"
      GF_SECURITY_DISABLE_GRAVATAR: "true"
      GF_SNAPSHOTS_EXTERNAL_ENABLED: "false"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/provisioning/dashboards/argand.json
    cap_drop: [ALL]
    ports: ["127.0.0.1:${GRAFANA_PORT:-3000}:3000"]
    volumes:
      - ./deploy/grafana/datasources:/etc/grafana/provisioning/datasources:ro
      - ./deploy/grafana/dashboards:/etc/grafana/provisioning/dashboards:ro
      - grafana-data:/var/lib/grafana
    healthcheck:
      test: [CMD, curl, --fail, --silent, --noproxy, "*", "http://127.0.0.1:3000/api/health"]
      interval: 10s
      timeout: 5s
      retries: 3
      start_period: 60s
    depends_on: [prometheus]

volumes:
  kafka-data:
  page-data:
  alertmanager-data:
  prometheus-data:
  grafana-data:
