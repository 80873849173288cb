- {op: replace, path: /metadata/name, value: baton-worker}
- {op: replace, path: /spec/selector/matchLabels/baton~1role, value: undivided}
- {op: replace, path: /spec/template/metadata/labels/baton~1role, value: undivided}
# The picker then reads vLLM's metric names, which workers export.
- {op: add, path: /spec/template/metadata/labels/llm-d.ai~1engine-type, value: vllm}
- {op: test, path: /spec/template/spec/containers/0/args/3, value: --role=$(ROLE)}
- {op: remove, path: /spec/template/spec/containers/0/args/3}
# The picker credits blocks to the model that the topic names, so that must be the name that clients ask for.
- op: add
  path: /spec/template/spec/containers/0/args/-
  value: >-
    --kv-events-config={"enable_kv_cache_events": true, "topic": "kv@$(POD_IP):8000@$(MODEL)",
    "endpoint": "tcp://*:5557", "replay_endpoint": "tcp://*:5558"}
# The picker cannot use the cluster key. Only network.yaml protects the prompts in the events.
- {op: add, path: /spec/template/spec/containers/0/args/-, value: --insecure-kv-events}
- op: replace
  path: /spec/template/spec/containers/0/ports
  value:
    - {name: http, containerPort: 8000}
    - {name: kv-events, containerPort: 5557}
    - {name: kv-replay, containerPort: 5558}
# No proxy hears that the worker drains, and the gateway sends requests until it learns that the pod has left the pool.
- {op: add, path: /spec/template/spec/containers/0/lifecycle, value: {preStop: {sleep: {seconds: 10}}}}
- {op: replace, path: /spec/template/spec/terminationGracePeriodSeconds, value: 85}
