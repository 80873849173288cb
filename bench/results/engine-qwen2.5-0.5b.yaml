format_version: 1
machine: {processor: AMD EPYC (Zen 3), instruction_set: AVX2, cores: 2}
commit: c63d46a
command: make bench-engine
model: qwen2.5-0.5b
tables:
    - title: With 16-bit weights
      columns: [{label: Work}, {label: Threads}, {label: Baton, unit: tokens/s}, {label: Against llama.cpp, unit: ratio}, {label: Against vLLM's CPU build, unit: ratio}, {label: Share of FMA peak, unit: '%'}, {label: Share of memory bandwidth, unit: '%'}]
      rows:
        - ['Prefill, 512 tokens', "1", "132", "1.54", "1.35", "92", ""]
        - ['Prefill, 512 tokens', "2", "263", "1.55", "1.37", "100", ""]
        - ['Prefill, 2,048 tokens', "1", "116", "1.58", "1.47", "88", ""]
        - ['Prefill, 2,048 tokens', "2", "232", "1.63", "1.46", "93", ""]
        - ['Decode, one stream', "1", "23", "1.48", "2.22", "", "96"]
        - ['Decode, one stream', "2", "41", "1.61", "2.47", "", "98"]
        - ['Decode, 16 streams at context 512', "1", "89", "2.00", "1.92", "90", "24"]
        - ['Decode, 16 streams at context 512', "2", "168", "2.21", "2.05", "93", "24"]
    - title: With int8 weights
      columns: [{label: Work}, {label: Threads}, {label: Baton, unit: tokens/s}, {label: Against Baton at 16 bits, unit: ratio}, {label: Against llama.cpp's Q8_0, unit: ratio}, {label: Share of FMA peak, unit: '%'}, {label: Share of memory bandwidth, unit: '%'}]
      rows:
        - ['int8 decode, one stream', "1", "43", "1.76", "1.70", "", "83"]
        - ['int8 decode, one stream', "2", "73", "1.80", "1.94", "", "85"]
