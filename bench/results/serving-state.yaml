format_version: 1
machine: {processor: 'AMD EPYC (family 26, model 2)', instruction_set: AVX-512, cores: 2}
commit: b931006
command: make bench-serving ROWS="state"
tables:
    - columns: [{label: Measurement}, {label: Unit}, {label: Figure}, {label: Baseline}, {label: Baseline's figure}, {label: Ratio}]
      rows:
        - ['Bytes handed off: latent KV, 1000-token prompt', kB, "2322", its own size, "2304", "1.01"]
        - ['Bytes handed off: recurrent state and KV, 1-token prompt', kB, "9896", its own size, "9810", "1.01"]
        - ['Bytes handed off: recurrent state and KV, 1000-token prompt', kB, "13959", its own size, "13902", "1.00"]
