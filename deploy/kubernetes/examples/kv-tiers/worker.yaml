- {op: add, path: /spec/template/spec/containers/0/args/-, value: --kv-offloading-size=32}
# The overlay's 8 GiB, the host tier, and 1 GiB for the tiers' accounts and for blocks that wait to be written.
- {op: replace, path: /spec/template/spec/containers/0/resources/requests/memory, value: 41Gi}

- {op: add, path: /spec/template/spec/containers/0/args/-, value: --kv-offloading-dir=/kv}
- {op: add, path: /spec/template/spec/containers/0/args/-, value: --kv-offloading-dir-size=450}
- {op: add, path: /spec/template/spec/containers/0/volumeMounts/-, value: {name: kv, mountPath: /kv}}
- {op: add, path: /spec/template/spec/volumes/-, value: {name: kv, persistentVolumeClaim: {claimName: baton-kv}}}
