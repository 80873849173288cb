# One host: a proxy, a worker of each role, Prometheus and Grafana. See docs/kubernetes.md.
name: baton

x-baton: &baton
  image: baton:cpu
  pull_policy: never
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-server: &server
  <<: *baton
  restart: unless-stopped
  # The default --drain-timeout, and time to spare.
  stop_grace_period: 45s
  depends_on:
    key: {condition: service_completed_successfully}
  environment: [BATON_API_KEY, HF_TOKEN]
  volumes: ["keys:/keys:ro", "cache:/cache"]
  healthcheck: &healthcheck
    test: [CMD, curl, --silent, --fail, "http://127.0.0.1:8000/ready"]
    interval: 5s
    start_period: 1h

x-worker: &worker
  <<: *server
  # Shared memory needs one IPC namespace, CUDA IPC one of processes, and NCCL one
  # network, since it passes GPU memory over abstract Unix sockets.
  ipc: service:workers
  pid: service:workers
  network_mode: service:workers

services:
  key:
    <<: *baton
    pull_policy: build
    build: {context: ../.., dockerfile: deploy/Dockerfile, target: cpu}
    entrypoint: [sh, -c, "umask 077; test -s /keys/cluster || head -c 48 /dev/urandom | base64 >/keys/cluster"]
    volumes: ["keys:/keys"]

  proxy:
    <<: *server
    command: proxy --host=0.0.0.0 --port=8000 --cluster-key-file=/keys/cluster
    ports: ["127.0.0.1:8000:8000"]

  # It only holds the workers' namespaces, as a pod's sandbox does. When the first process
  # of a namespace ends, so do all others, and this one never ends by itself.
  workers:
    <<: *baton
    restart: unless-stopped
    depends_on:
      key: {condition: service_completed_successfully}
    init: true
    entrypoint: [sleep, infinity]
    ipc: shareable

  prefill:
    <<: *worker
    command: >-
      serve ${MODEL:-HuggingFaceTB/SmolLM2-135M-Instruct} --role=prefill
      --host=0.0.0.0 --port=8000 --proxy=proxy:30001 --cluster-key-file=/keys/cluster

  decode:
    <<: *worker
    command: >-
      serve ${MODEL:-HuggingFaceTB/SmolLM2-135M-Instruct} --role=decode
      --host=0.0.0.0 --port=8001 --proxy=proxy:30001 --cluster-key-file=/keys/cluster
    healthcheck:
      <<: *healthcheck
      test: [CMD, curl, --silent, --fail, "http://127.0.0.1:8001/ready"]

  prometheus:
    image: prom/prometheus:v3.5.0
    restart: unless-stopped
    command: --config.file=/etc/prometheus/prometheus.yaml --storage.tsdb.path=/prometheus --enable-feature=exemplar-storage
    volumes:
      - ./prometheus.yaml:/etc/prometheus/prometheus.yaml:ro
      - ../monitoring/rules.yaml:/etc/monitoring/rules.yaml:ro
      - prometheus:/prometheus
    ports: ["127.0.0.1:9090:9090"]

  grafana:
    image: grafana/grafana:12.1.0
    restart: unless-stopped
    # Anyone on this host may look, and there is no account with a default password.
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /dashboards/baton.json
    volumes:
      - ./grafana-datasource.yaml:/etc/grafana/provisioning/datasources/baton.yaml:ro
      - ../monitoring/dashboard.json:/dashboards/baton.json:ro
    ports: ["127.0.0.1:3000:3000"]

volumes:
  cache:
  keys:
  prometheus:
