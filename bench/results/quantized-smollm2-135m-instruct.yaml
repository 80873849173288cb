format_version: 1
machine: {processor: 'AMD EPYC (family 26, model 2)', instruction_set: AVX-512, cores: 2}
commit: f107091
command: make bench-engine FLAGS="--rows int8-prefill int4-prefill int4-decode"
model: HuggingFaceTB/SmolLM2-135M-Instruct
tables:
    - title: With int8 weights
      columns: [{label: Work}, {label: Threads}, {label: Baton, unit: tokens/s}, {label: Against Baton at 16 bits, unit: ratio}, {label: Against ik_llama.cpp at 8 bits, unit: ratio}, {label: Share of FMA peak, unit: '%'}, {label: Share of memory bandwidth, unit: '%'}]
      rows:
        - ['int8 prefill, 512 tokens', "1", "2161", "2.18", "1.67", "187", ""]
        - ['int8 prefill, 512 tokens', "2", "3565", "2.03", "1.73", "177", ""]
    - title: With int4 weights
      columns: [{label: Work}, {label: Threads}, {label: Baton, unit: tokens/s}, {label: Against Baton's int8, unit: ratio}, {label: Against ik_llama.cpp at 4 bits, unit: ratio}, {label: Share of FMA peak, unit: '%'}, {label: Share of memory bandwidth, unit: '%'}]
      rows:
        - ['int4 prefill, 512 tokens', "1", "2134", "1.00", "1.67", "189", ""]
        - ['int4 prefill, 512 tokens', "2", "3241", "0.98", "1.64", "177", ""]
        - ['int4 decode, one stream', "1", "368", "1.41", "1.56", "", "89"]
        - ['int4 decode, one stream', "2", "449", "1.20", "1.36", "", "67"]
