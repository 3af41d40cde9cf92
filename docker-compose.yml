# See docs/deployment.md for the four files that belong in secrets/.
x-poolkeeper: &poolkeeper
  build: .
  init: true
  restart: unless-stopped
  cap_drop: [ALL]
  environment:
    POOLKEEPER_CONFIG: /etc/poolkeeper/poolkeeper.toml
    CONDOR_CONFIG: /etc/poolkeeper/condor_config
  depends_on:
    redis:
      condition: service_healthy

services:
  redis:
    image: redis:8
    user: "10001"
    restart: unless-stopped
    cap_drop: [ALL]
    # The password travels on standard input, so that it is in no process list.
    command:
      - sh
      - -c
      - |
        exec redis-server /usr/local/etc/redis/redis.conf --dir /data - <<END
        requirepass "$$(cat /run/secrets/redis_password)"
        END
    volumes:
      - ./config/redis.conf:/usr/local/etc/redis/redis.conf:ro
      - ./secrets/ledger:/data
    secrets: [redis_password]
    healthcheck:
      # Each is one string, since Podman splits the words of a list again.
      test: REDISCLI_AUTH=$$(cat /run/secrets/redis_password) redis-cli ping | grep -q PONG
      interval: 5s

  worker:
    <<: *poolkeeper
    command: [poolkeeper, worker]
    deploy:
      replicas: 2
    volumes:
      - ./config/compose:/etc/poolkeeper:ro
      - state:/var/lib/poolkeeper
    secrets:
      - redis_password
      - ssh_key
      - known_hosts
      - source: condor_token
        target: /run/secrets/tokens/admin
    healthcheck:
      test: poolkeeper worker --check

  # It has none of the pool's credentials.
  server:
    <<: *poolkeeper
    command: [poolkeeper, serve]
    ports: ["127.0.0.1:8765:8765"]
    volumes:
      - ./config/compose:/etc/poolkeeper:ro
    secrets: [redis_password]
    healthcheck:
      test: python -c "import urllib.request as web; web.urlopen('http://127.0.0.1:8765/healthz')"

volumes:
  state:

secrets:
  redis_password:
    file: secrets/redis_password
  ssh_key:
    file: secrets/ssh_key
  known_hosts:
    file: secrets/known_hosts
  condor_token:
    file: secrets/condor_token
