format_version: 1
machine: {processor: 'AMD EPYC (family 26, model 2)', instruction_set: AVX-512, cores: 2}
commit: 16595c9
command: make bench-serving ROWS="kv" ROUNDS="15"
tables:
    - columns: [{label: Measurement}, {label: Unit}, {label: Figure}, {label: Baseline}, {label: Baseline's figure}, {label: Ratio}]
      rows:
        - [KV transfer by `zmq`, GB/s, "4.46", plain TCP, "4.42", "1.01"]
        - ['KV transfer by `zmq`, by CPU time', GB/s, "2.83", plain TCP, "3.37", "0.84"]
        - [KV transfer by `zmq` with a cluster key, GB/s, "1.82", Go's TLS, "1.65", "1.10"]
        - ['KV transfer by `zmq` with a cluster key, by CPU time', GB/s, "1.09", Go's TLS, "0.94", "1.15"]
        - [KV transfer by `shm`, GB/s, "10.69", memcpy, "27.21", "0.39"]
        - ['KV transfer by `shm`, by CPU time', GB/s, "6.53", memcpy, "27.16", "0.24"]
