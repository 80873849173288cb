format_version: 1
machine: {processor: AMD EPYC (Zen 3), instruction_set: AVX2, cores: 2}
commit: c63d46a
command: make bench-tokenizer
model: HuggingFaceTB/SmolLM2-135M-Instruct
tables:
    - columns: [{label: Splitting rules}, {label: Text}, {label: Baton, unit: ms}, {label: '`tokenizers`', unit: ms}, {label: Speed-up, unit: ratio}]
      rows:
        - [SmolLM2, '100 KB of prose, new text', "6.8", "31.7", "4.69"]
        - [SmolLM2, '100 KB of prose, the same again', "3.3", "27.5", "8.42"]
        - [Qwen, '100 KB of prose, new text', "12.9", "49.9", "3.88"]
        - [Qwen, '100 KB of prose, the same again', "9.2", "44.7", "4.85"]
        - [SmolLM2, 100 KB without a space, "21.2", "61.6", "2.91"]
        - [SmolLM2, 1 MB without a space, "306.8", "790.1", "2.58"]
