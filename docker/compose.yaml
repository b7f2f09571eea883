name: recallq

x-environment: &environment
  RECALLQ_REDIS_URL: redis://redis:6379/0
  RECALLQ_PROFILE: ${RECALLQ_PROFILE:-}
  RECALLQ_LANES: ${RECALLQ_LANES:-}
  RECALLQ_PRECISION: ${RECALLQ_PRECISION:-}
  RECALLQ_AUTO_SCREEN: ${RECALLQ_AUTO_SCREEN:-}
  HF_TOKEN: ${HF_TOKEN:-}

x-worker: &worker
  build: { context: .., dockerfile: docker/Dockerfile }
  init: true
  restart: unless-stopped
  stop_grace_period: 40s
  environment: *environment
  volumes: [models:/models]
  networks: [default, store]
  depends_on:
    redis: { condition: service_healthy }

services:
  redis:
    image: redis:7
    command: [redis-server, --appendonly, "yes", --appendfsync, always, --save, "", --maxmemory-policy, noeviction]
    restart: unless-stopped
    volumes: [redis:/data]
    networks: [store]
    healthcheck:
      test: [CMD-SHELL, redis-cli ping | grep -q PONG]
      interval: 2s
      start_period: 5m

  embed:
    <<: *worker
    command: [worker, embed]

  rerank:
    <<: *worker
    command: [worker, rerank]

  search:
    <<: *worker
    command: [worker, search]

  bulk:
    <<: *worker
    command: [worker, bulk]
    cpu_shares: 2 # A process's own low priority counts only within its container.

  web:
    <<: *worker
    command: [serve, --host, 0.0.0.0]
    environment:
      <<: *environment
      RECALLQ_API_TOKEN: ${RECALLQ_API_TOKEN:-}
    ports: ["127.0.0.1:8000:8000"]
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/v1/health')"]

networks:
  store:
    internal: true

volumes:
  models:
  redis:
