# A cluster for one machine, reachable from that machine alone.
#
#   docker compose up --wait                      Kafka, Redis, a consumer, and the dashboard at http://localhost:8000
#   docker compose --profile live up --wait       the same, with a simulated ad server for a campaign called "live"
#   docker compose exec serve cat token           the token that the dashboard and the HTTP API ask for
#   docker compose exec serve cat admin-token     the token that also changes campaigns
#   docker compose run --rm armwise replay ads.csv --campaign ads      or any other command, on files in $DATA_DIR
#
# KAFKA_PORT, REDIS_PORT and SERVE_PORT move the ports on the host. DATA_DIR is this folder unless it is set.

x-armwise: &armwise
  build: .
  init: true
  cap_drop: [ALL]
  security_opt: [no-new-privileges:true]
  environment: &servers
    ARMWISE_KAFKA: kafka:19092
    ARMWISE_REDIS_URL: redis://redis:6379/0
  depends_on:
    kafka: {condition: service_healthy}
    redis: {condition: service_healthy}

x-probe: &probe
  interval: 3s
  timeout: 10s
  start_period: 2m

services:
  kafka:
    image: apache/kafka:4.4.0
    restart: unless-stopped
    stop_grace_period: 1m
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_INTER_BROKER_LISTENER_NAME: CONTAINERS
      KAFKA_LISTENERS: HOST://:9092,CONTAINERS://:19092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: HOST://127.0.0.1:${KAFKA_PORT:-9092},CONTAINERS://kafka:19092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: HOST:PLAINTEXT,CONTAINERS:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_SHARE_COORDINATOR_STATE_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_SHARE_COORDINATOR_STATE_TOPIC_MIN_ISR: 1
    ports: ["127.0.0.1:${KAFKA_PORT:-9092}:9092"]
    volumes: [kafka:/var/lib/kafka/data]
    healthcheck:
      <<: *probe
      # The broker opens this port last, once it can serve. Kafka's own tools would start a JVM for every probe.
      test: [CMD, bash, -c, "</dev/tcp/127.0.0.1/19092"]

  redis:
    image: redis:8.8
    restart: unless-stopped
    command: [redis-server, --appendonly, "yes", --maxmemory-policy, noeviction]
    ports: ["127.0.0.1:${REDIS_PORT:-6379}:6379"]
    volumes: [redis:/data]
    healthcheck:
      <<: *probe
      test: [CMD, redis-cli, -e, ping]

  consumer:
    <<: *armwise
    restart: unless-stopped
    stop_grace_period: 30s
    command: [consume, --metrics-host, 0.0.0.0, --metrics-port, "9100"]
    healthcheck:
      <<: *probe
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:9100/metrics')"]

  serve:
    <<: *armwise
    restart: unless-stopped
    command: [serve, --host, 0.0.0.0, --port, "8000"]
    environment:
      <<: *servers
      ARMWISE_TOKEN: ${ARMWISE_TOKEN:-}
      ARMWISE_TOKEN_FILE: /var/lib/armwise/token # without ARMWISE_TOKEN, a random one is made here at the first start
      ARMWISE_ADMIN_TOKEN: ${ARMWISE_ADMIN_TOKEN:-}
      ARMWISE_ADMIN_TOKEN_FILE: /var/lib/armwise/admin-token # likewise
    ports: ["127.0.0.1:${SERVE_PORT:-8000}:8000"]
    volumes: [serve:/var/lib/armwise]
    healthcheck:
      <<: *probe
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/readyz')"]

  traffic:
    <<: *armwise
    profiles: [live]
    restart: unless-stopped
    entrypoint: [python, /usr/src/armwise/examples/ad_server.py]
    depends_on:
      consumer: {condition: service_healthy}

  armwise:
    <<: *armwise
    profiles: [command]
    command: [status]
    working_dir: /data
    volumes: ["${DATA_DIR:-.}:/data:ro"]

volumes:
  kafka:
  redis:
  serve:
