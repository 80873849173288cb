format_version: 1
machine: {processor: 'AMD EPYC (family 26, model 2)', instruction_set: AVX-512, cores: 2}
commit: f107091
command: make bench-engine FLAGS="--rows int8-prefill int4-prefill int4-decode"
model: four-layers-2048
tables:
    - title: With int8 weights
      columns: [{label: Work}, {label: Threads}, {label: Baton, unit: tokens/s}, {label: Against Baton at 16 bits, unit: ratio}, {label: Against ik_llama.cpp at 8 bits, unit: ratio}, {label: Share of FMA peak, unit: '%'}, {label: Share of memory bandwidth, unit: '%'}]
      rows:
        - ['int8 prefill, 512 tokens', "1", "1432", "2.68", "1.63", "238", ""]
        - ['int8 prefill, 512 tokens', "2", "2987", "2.65", "1.64", "255", ""]
    - title: With int4 weights
      columns: [{label: Work}, {label: Threads}, {label: Baton, unit: tokens/s}, {label: Against Baton's int8, unit: ratio}, {label: Against ik_llama.cpp at 4 bits, unit: ratio}, {label: Share of FMA peak, unit: '%'}, {label: Share of memory bandwidth, unit: '%'}]
      rows:
        - ['int4 prefill, 512 tokens', "1", "1458", "0.99", "1.23", "238", ""]
        - ['int4 prefill, 512 tokens', "2", "2729", "0.96", "1.19", "241", ""]
        - ['int4 decode, one stream', "1", "172", "1.44", "1.14", "", "91"]
        - ['int4 decode, one stream', "2", "176", "1.58", "0.91", "", "98"]
