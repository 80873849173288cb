format_version: 1
machine: {processor: 'AMD EPYC (family 26, model 2)', instruction_set: AVX-512, cores: 2}
commit: f107091
command: make bench-engine FLAGS="--model deepseek-v3-narrow --rows latent-prefill latent-decode-1 latent-decode-16"
model: deepseek-v3-narrow
tables:
    - title: With 16-bit weights
      columns: [{label: Work}, {label: Threads}, {label: Baton, unit: tokens/s}, {label: Against llama.cpp, unit: ratio}, {label: Share of FMA peak, unit: '%'}, {label: Share of memory bandwidth, unit: '%'}]
      rows:
        - ['Latent: prefill, 512 tokens', "1", "694", "1.41", "80", ""]
        - ['Latent: prefill, 512 tokens', "2", "1206", "1.39", "80", ""]
        - ['Latent: decode, one stream', "1", "124", "1.14", "", "89"]
        - ['Latent: decode, one stream', "2", "199", "1.35", "", "92"]
        - ['Latent: decode, 16 streams at context 512', "1", "386", "2.15", "67", "46"]
        - ['Latent: decode, 16 streams at context 512', "2", "664", "2.49", "68", "45"]
