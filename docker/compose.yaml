# A producer, and two loaders that share four shards. No port is published. See docs/deploying.md.
name: onceflow

x-onceflow: &onceflow
  build:
    context: ..
    dockerfile: docker/Dockerfile
  read_only: true
  cap_drop: [ALL]
  restart: unless-stopped

services:
  kafka:
    image: apache/kafka:4.4.0
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: PLAINTEXT://:9092,CONTROLLER://localhost:9093
      KAFKA_ADVERTISED_LISTENERS: PLAINTEXT://kafka:9092
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
    volumes: [kafka:/var/lib/kafka/data]
    # Healthy once the topic exists, which is what the others wait for.
    healthcheck:
      test: >-
        /opt/kafka/bin/kafka-topics.sh --bootstrap-server kafka:9092
        --create --if-not-exists --topic orders --partitions 4
      interval: 15s
      timeout: 30s
      retries: 8

  postgres:
    image: postgres:18
    environment:
      POSTGRES_USER: shop
      POSTGRES_PASSWORD: ${PGPASSWORD:?choose a password for the database}
    volumes: [postgres:/var/lib/postgresql]
    # Over TCP, since the server that sets up a new database listens only on its socket.
    healthcheck:
      test: pg_isready --host localhost --username shop
      interval: 2s
      retries: 30

  producer:
    <<: *onceflow
    # kafkajs sets a timer in the past, which is harmless.
    entrypoint: [node, --disable-warning=TimeoutNegativeWarning, /opt/onceflow/produce.js]
    environment:
      KAFKA_BROKERS: kafka:9092
    # Beside the image's packages, for kafkajs.
    volumes: [./produce.js:/opt/onceflow/produce.js:ro]
    depends_on:
      kafka: { condition: service_healthy }

  loader:
    <<: *onceflow
    command:
      - load
      - kafka://kafka:9092/orders
      - postgres://shop@postgres/shop
      - --table=orders
      - --shards=4
      - --metrics=0.0.0.0:9464
    environment:
      PGPASSWORD: ${PGPASSWORD}
    tmpfs: ["/var/lib/onceflow:uid=1000,gid=1000"]
    deploy:
      replicas: 2
    # The session timeout, and 5 seconds to leave the group.
    stop_grace_period: 15s
    healthcheck:
      test: [CMD, node, -e, "fetch('http://127.0.0.1:9464/readyz').then(({ ok }) => process.exit(ok ? 0 : 1))"]
      interval: 10s
    depends_on:
      kafka: { condition: service_healthy }
      postgres: { condition: service_healthy }

volumes:
  kafka:
  postgres:
