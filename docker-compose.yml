# Drover at https://127.0.0.1:9443, with a management and a downstream control plane. See docs/deploy.md.
name: drover

x-container: &container
  build: .
  pull_policy: build
  restart: unless-stopped
  init: true
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  stop_grace_period: 20s

# A control plane is ready once its kubeconfig is newer than its lock, which it rewrites as it starts.
x-written: &written
  interval: 2s
  # The first start installs etcd and Kubernetes into the volume `programs`.
  start_period: 15m

services:
  management:
    <<: *container
    command:
      - control-plane
      - --address=management:6443
      - --all-interfaces
      - --write-kubeconfig=/etc/drover/management.kubeconfig
    healthcheck:
      <<: *written
      test: [CMD, test, /etc/drover/management.kubeconfig, -nt, /var/lib/drover/control-plane/lock]
    volumes:
      - management:/var/lib/drover
      - programs:/var/cache/drover
      - kubeconfigs:/etc/drover

  downstream:
    <<: *container
    command:
      - control-plane
      - --address=downstream:6443
      - --all-interfaces
      - --write-kubeconfig=/etc/drover/downstream.kubeconfig
    healthcheck:
      <<: *written
      test: [CMD, test, /etc/drover/downstream.kubeconfig, -nt, /var/lib/drover/control-plane/lock]
    volumes:
      - downstream:/var/lib/drover
      - programs:/var/cache/drover
      - kubeconfigs:/etc/drover

  drover:
    <<: *container
    command:
      - serve
      - --attach=/etc/drover/downstream.kubeconfig
    environment:
      # Here and not in the command, so that `docker compose exec drover drover reset-admin` finds it too.
      DROVER_KUBECONFIG: /etc/drover/management.kubeconfig
      DROVER_BOOTSTRAP_PASSWORD: ${DROVER_BOOTSTRAP_PASSWORD:-}
    depends_on:
      management: {condition: service_healthy}
      downstream: {condition: service_healthy}
    ports: ["127.0.0.1:9443:9443"]
    volumes:
      - drover:/var/lib/drover
      - kubeconfigs:/etc/drover:ro

volumes:
  drover:
  management:
  downstream:
  programs:
  kubeconfigs:
