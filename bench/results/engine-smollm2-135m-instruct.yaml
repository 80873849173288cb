format_version: 1
machine: {processor: AMD EPYC (Zen 3), instruction_set: AVX2, cores: 2}
commit: c63d46a
command: make bench-engine
model: HuggingFaceTB/SmolLM2-135M-Instruct
tables:
    - title: With 16-bit weights
      columns: [{label: Work}, {label: Threads}, {label: Baton, unit: tokens/s}, {label: Against llama.cpp, unit: ratio}, {label: Against vLLM's CPU build, unit: ratio}, {label: Share of FMA peak, unit: '%'}, {label: Share of memory bandwidth, unit: '%'}]
      rows:
        - ['Prefill, 512 tokens', "1", "401", "1.56", "1.37", "88", ""]
        - ['Prefill, 512 tokens', "2", "794", "1.57", "1.40", "95", ""]
        - ['Prefill, 2,048 tokens', "1", "314", "1.71", "1.53", "85", ""]
        - ['Prefill, 2,048 tokens', "2", "598", "1.75", "1.56", "88", ""]
        - ['Decode, one stream', "1", "90", "1.58", "2.64", "", "95"]
        - ['Decode, one stream', "2", "147", "1.73", "2.71", "", "83"]
        - ['Decode, 16 streams at context 512', "1", "262", "2.55", "2.16", "79", "33"]
        - ['Decode, 16 streams at context 512', "2", "466", "2.49", "2.01", "76", "39"]
    - title: With int8 weights
      columns: [{label: Work}, {label: Threads}, {label: Baton, unit: tokens/s}, {label: Against Baton at 16 bits, unit: ratio}, {label: Against llama.cpp's Q8_0, unit: ratio}, {label: Share of FMA peak, unit: '%'}, {label: Share of memory bandwidth, unit: '%'}]
      rows:
        - ['int8 decode, one stream', "1", "128", "1.72", "1.64", "", "80"]
        - ['int8 decode, one stream', "2", "232", "1.98", "1.87", "", "91"]
