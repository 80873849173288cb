format_version: 1
machine: {processor: AMD EPYC (Zen 3), instruction_set: AVX2, cores: 2}
commit: c63d46a
command: make bench-serving
tables:
    - columns: [{label: Measurement}, {label: Unit}, {label: Figure}, {label: Baseline}, {label: Baseline's figure}, {label: Ratio}]
      rows:
        - [KV transfer by `zmq`, GB/s, "3.73", plain TCP, "3.10", "1.20"]
        - ['KV transfer by `zmq`, by CPU time', GB/s, "2.03", plain TCP, "2.26", "0.90"]
        - [KV transfer by `zmq` with a cluster key, GB/s, "1.43", Go's TLS, "1.23", "1.16"]
        - ['KV transfer by `zmq` with a cluster key, by CPU time', GB/s, "0.77", Go's TLS, "0.66", "1.16"]
        - [KV transfer by `shm`, GB/s, "5.32", memcpy, "16.15", "0.33"]
        - ['KV transfer by `shm`, by CPU time', GB/s, "2.94", memcpy, "16.12", "0.18"]
