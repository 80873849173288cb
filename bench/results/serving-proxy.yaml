format_version: 1
machine: {processor: AMD EPYC (Zen 3), instruction_set: AVX2, cores: 2}
commit: c63d46a
command: make bench-serving
tables:
    - columns: [{label: Measurement}, {label: Unit}, {label: Figure}, {label: Baseline}, {label: Baseline's figure}, {label: Ratio}]
      rows:
        - ['gRPC path: streamed requests', requests/s, "1815", vllm-router, "1833", "0.99"]
        - ['gRPC path: the same, by CPU time', requests/s, "2175", vllm-router, "1958", "1.11"]
        - ['gRPC path: tokens 10 ms apart, by CPU time', requests/s, "932", vllm-router, "1223", "0.76"]
        - ['gRPC path: added to the first token', ms, "0.36", "", "", ""]
        - ['Pass-through: streamed requests', requests/s, "2491", vllm-router, "1833", "1.36"]
        - ['Pass-through: the same, by CPU time', requests/s, "2896", vllm-router, "1958", "1.48"]
        - ['Pass-through: tokens 10 ms apart, by CPU time', requests/s, "1114", vllm-router, "1223", "0.91"]
        - ['Pass-through: added to the first token', ms, "0.26", "", "", ""]
        - ['vllm-router: added to the first token', ms, "0.32", "", "", ""]
