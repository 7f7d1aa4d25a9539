# Set TALLYTREE_API_KEY and REDIS_PASSWORD (letters and digits, since it goes into a URL), then:
#   docker compose up --build --scale worker=4

x-tallytree: &tallytree
  build: .
  init: true
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-redis-url: &redis-url
  TALLYTREE_REDIS_URL: "redis://:${REDIS_PASSWORD:?set REDIS_PASSWORD to a secret of your own}@redis:6379"

services:
  service:
    <<: *tallytree
    command: ["tallytree", "serve", "--host", "0.0.0.0"]
    environment:
      <<: *redis-url
      TALLYTREE_API_KEY: "${TALLYTREE_API_KEY:?set TALLYTREE_API_KEY to a secret of your own}"
      TALLYTREE_READ_KEY: "${TALLYTREE_READ_KEY:-}"
    ports: ["127.0.0.1:8000:8000"]
    volumes: ["data:/data"]
    depends_on:
      redis: {condition: service_healthy}

  worker:
    <<: *tallytree
    command: ["tallytree", "worker"]
    environment: *redis-url
    volumes: ["data:/data:ro"]
    # A worker has no port to probe. GET /v1/workers lists those whose heartbeats arrive.
    healthcheck: {disable: true}
    deploy: {replicas: 2}
    depends_on:
      service: {condition: service_healthy}

  redis:
    image: redis:7.4-alpine
    restart: unless-stopped
    # Nothing in Redis needs to last: the catalogue is the truth.
    command: ["redis-server", "--save", "", "--requirepass", "${REDIS_PASSWORD}"]
    environment:
      REDISCLI_AUTH: "${REDIS_PASSWORD}"
    healthcheck:
      test: ["CMD-SHELL", "redis-cli ping | grep -q PONG"]
      interval: 2s
      retries: 15

volumes:
  data:
