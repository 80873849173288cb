format_version: 1
machine: {processor: 'AMD EPYC (family 26, model 2)', instruction_set: AVX-512, cores: 2}
commit: f107091
command: make bench-perplexity
tables:
    - title: SmolLM2-135M-Instruct
      columns: [{label: Weights}, {label: Size, unit: MB}, {label: Perplexity}, {label: Above 16 bits, unit: '%'}]
      rows:
        - [Baton at 16 bits, "269", "14.46", "0.0"]
        - [int8, "139", "14.60", "1.0"]
        - [int4, "98", "15.57", "7.7"]
        - [ik_llama.cpp's F16, "271", "14.46", "0.0"]
        - [ik_llama.cpp's Q8_0, "145", "14.52", "0.4"]
        - [ik_llama.cpp's Q4_K_M, "105", "15.61", "8.0"]
        - [ik_llama.cpp's Q4_0, "92", "17.96", "24.2"]
