# docker compose up --detach
# docker compose exec web costboard setup    prints the link for the first administrator
# Settings go in a file named .env beside this one. See docs/reference/deploying.md.
name: costboard

x-environment: &environment
  COSTBOARD_SECRET_KEY_FILE: /etc/costboard/secrets/secret-key
  COSTBOARD_URL: ${COSTBOARD_URL:-http://localhost:${COSTBOARD_PORT:-8000}}
  COSTBOARD_MAX_UPLOAD_MIB: ${COSTBOARD_MAX_UPLOAD_MIB:-256}
  COSTBOARD_HEARTBEAT_PATH: /tmp/heartbeat
  DATABASE_URL: postgres://costboard@postgres:5432/costboard
  DATABASE_PASSWORD_FILE: /etc/costboard/secrets/database-password
  REDIS_URL: redis://redis:6379/0
  REDIS_PASSWORD_FILE: /etc/costboard/secrets/redis-password
  EMAIL_URL: ${EMAIL_URL:-smtp://mail:1025}
  KUBECONFIG: /etc/costboard/kube/config

x-costboard: &costboard
  build: .
  init: true
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  tmpfs: [/tmp]
  env_file:
    - {path: .env, required: false}
  environment: *environment
  volumes:
    - secrets:/etc/costboard/secrets:ro
    - ${COSTBOARD_KUBE_DIR:-kube}:/etc/costboard/kube:ro

x-often: &often {interval: 10s, timeout: 15s, retries: 6, start_period: 60s}

x-celery: &celery
  <<: *costboard
  restart: unless-stopped
  depends_on:
    migrate: {condition: service_completed_successfully}
    redis: {condition: service_healthy}
  healthcheck:
    <<: *often
    test: [CMD-SHELL, "find /tmp/heartbeat -mmin -1 | grep -q ."]

services:
  secrets:
    <<: *costboard
    volumes: ["secrets:/etc/costboard/secrets"]
    working_dir: /etc/costboard/secrets
    command:
      - sh
      - -ec
      - |
        for name in secret-key database-password redis-password; do
          test -s $$name || head -c 48 /dev/urandom | base64 > $$name
        done

  migrate:
    <<: *costboard
    command: [costboard, migrate, --no-input]
    depends_on:
      postgres: {condition: service_healthy}

  web:
    <<: *costboard
    restart: unless-stopped
    ports: ["${COSTBOARD_LISTEN:-127.0.0.1}:${COSTBOARD_PORT:-8000}:8000"]
    depends_on:
      migrate: {condition: service_completed_successfully}
    healthcheck:
      <<: *often
      test: [CMD, python, -c, "import urllib.request as r; r.build_opener(r.ProxyHandler({})).open('http://127.0.0.1:8000/readyz')"]

  worker:
    <<: *celery
    command: [celery, -A, costboard.worker.app, worker]

  beat:
    <<: *celery
    command: [celery, -A, costboard.worker.app, beat]

  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: costboard
      POSTGRES_DB: costboard
      POSTGRES_PASSWORD_FILE: /etc/costboard/secrets/database-password
    shm_size: 256m
    volumes: ["database:/var/lib/postgresql/data", "secrets:/etc/costboard/secrets:ro"]
    depends_on:
      secrets: {condition: service_completed_successfully}
    healthcheck:
      <<: *often
      # Over TCP, on which the server that the image starts to set itself up does not listen.
      test: [CMD, pg_isready, --dbname, "postgres://costboard@127.0.0.1:5432/costboard"]

  # It holds nothing that the database does not, so it keeps nothing.
  redis:
    image: redis:7
    restart: unless-stopped
    user: redis
    volumes: ["secrets:/etc/costboard/secrets:ro"]
    command:
      - sh
      - -ec
      - exec redis-server --bind 0.0.0.0 --port 6379 --save '' --requirepass "$$(cat /etc/costboard/secrets/redis-password)"
    depends_on:
      secrets: {condition: service_completed_successfully}
    healthcheck:
      <<: *often
      test: [CMD-SHELL, 'REDISCLI_AUTH="$$(cat /etc/costboard/secrets/redis-password)" redis-cli -p 6379 ping | grep -q PONG']

  # Shows the mail that Costboard sends, to anyone who reaches it, until EMAIL_URL names a real server.
  mail:
    image: axllent/mailpit:v1.30.1
    restart: unless-stopped
    environment:
      MP_SMTP_BIND_ADDR: 0.0.0.0:1025
      MP_UI_BIND_ADDR: 0.0.0.0:8025
      MP_DATABASE: /data/mail.db
      MP_DISABLE_VERSION_CHECK: "true"
      MP_SMTP_DISABLE_RDNS: "true"
    volumes: ["mail:/data"]
    ports: ["127.0.0.1:8025:8025"]
    healthcheck:
      <<: *often
      test: [CMD, /mailpit, readyz]

volumes:
  database:
  kube: # empty, in place of COSTBOARD_KUBE_DIR
  mail:
  secrets:
