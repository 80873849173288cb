format_version: 1
machine: {processor: 'AMD EPYC (family 26, model 2)', instruction_set: AVX-512, cores: 2}
commit: f107091
command: make bench-engine FLAGS="--model qwen3.5-0.8b-third"
model: qwen3.5-0.8b-third
tables:
    - title: With 16-bit weights
      columns: [{label: Work}, {label: Threads}, {label: Baton, unit: tokens/s}, {label: Against llama.cpp, unit: ratio}, {label: Against Baton at a tenth of the context, unit: ratio}, {label: Share of FMA peak, unit: '%'}, {label: Share of memory bandwidth, unit: '%'}]
      rows:
        - ['Recurrent: prefill, 512 tokens', "1", "755", "1.36", "", "87", ""]
        - ['Recurrent: prefill, 512 tokens', "2", "1424", "1.44", "", "85", ""]
        - ['Recurrent: decode, one stream', "1", "76", "1.15", "", "", "91"]
        - ['Recurrent: decode, one stream', "2", "138", "1.37", "", "", "98"]
        - ['Recurrent: decode, 16 streams at context 512', "1", "387", "1.71", "", "74", "37"]
        - ['Recurrent: decode, 16 streams at context 512', "2", "669", "1.86", "", "76", "56"]
        - ['Recurrent: decode in one layer, at context 1,280', "1", "855", "", "1.00", "", ""]
        - ['Recurrent: decode in one layer, at context 1,280', "2", "978", "", "0.95", "", ""]
