- {op: add, path: /spec/template/spec/containers/0/args/-, value: --device=cpu}
# Pods share no IPC namespace, so there is no point in trying shared memory.
- {op: add, path: /spec/template/spec/containers/0/args/-, value: --connector=zmq}
# Room for the default model and the 1 GiB KV pool. The download counts as ephemeral storage.
- op: add
  path: /spec/template/spec/containers/0/resources
  value:
    requests: {cpu: "1", memory: 2Gi, ephemeral-storage: 2Gi}
    limits: {memory: 4Gi}
