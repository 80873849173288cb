format_version: 1
machine: {processor: 'AMD EPYC (family 26, model 2)', instruction_set: AVX-512, cores: 2}
commit: f107091
command: make bench-serving ROWS="kv,scheduler,proxy"
tables:
    - columns: [{label: Measurement}, {label: Unit}, {label: Figure}, {label: Baseline}, {label: Baseline's figure}, {label: Ratio}]
      rows:
        - ['gRPC path: streamed requests', requests/s, "3557", vllm-router, "3327", "1.07"]
        - ['gRPC path: the same, by CPU time', requests/s, "4259", vllm-router, "3432", "1.24"]
        - ['gRPC path: tokens 10 ms apart, by CPU time', requests/s, "1421", vllm-router, "2056", "0.69"]
        - ['gRPC path: added to the first token', ms, "0.31", "", "", ""]
        - ['Pass-through: streamed requests', requests/s, "3840", vllm-router, "3327", "1.15"]
        - ['Pass-through: the same, by CPU time', requests/s, "4626", vllm-router, "3432", "1.35"]
        - ['Pass-through: tokens 10 ms apart, by CPU time', requests/s, "1976", vllm-router, "2056", "0.96"]
        - ['Pass-through: added to the first token', ms, "0.30", "", "", ""]
        - ['vllm-router: added to the first token', ms, "0.26", "", "", ""]
