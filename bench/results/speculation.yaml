format_version: 1
machine: {processor: 'AMD EPYC (family 26, model 2)', instruction_set: AVX-512, cores: 2}
commit: f107091
command: make bench-speculation
model: HuggingFaceTB/SmolLM2-360M-Instruct
tables:
    - columns: [{label: Measurement}, {label: Unit}, {label: Figure}, {label: Baseline}, {label: Baseline's figure}, {label: Ratio}]
      rows:
        - ['Speculation by n-grams, editing and quoting', tokens/s, "319", Baton without it, "82.15", "3.88"]
        - ['Speculation by n-grams, editing and quoting', tokens/s, "319", 'llama.cpp''s own, at its best', "137", "2.32"]
        - ['Speculation by n-grams, free text', tokens/s, "87.63", Baton without it, "84.11", "1.04"]
        - ['Speculation by n-grams, 16 streams of free text', tokens/s, "400", Baton without it, "390", "1.03"]
        - ['Speculation by n-grams, 16 streams of editing and quoting', tokens/s, "407", Baton without it, "442", "0.92"]
        - ['Speculation by a draft model, greedy chat', tokens/s, "126", Baton without it, "84.42", "1.50"]
        - ['Speculation by a draft model, sampled chat', tokens/s, "114", Baton without it, "84.11", "1.35"]
    - title: Over the whole run
      columns: [{label: Method}, {label: Tokens generated}, {label: Draft tokens verified}, {label: Accepted}]
      rows:
        - ['`ngram`', "9383", "4358", "3412"]
        - ['`draft_model`', "2326", "2062", "1372"]
    - title: llama.cpp's settings
      columns: [{label: Flags}, {label: Editing and quoting, unit: tokens/s}]
      rows:
        - ['`--spec-default`', "90.4"]
        - ['`--spec-type ngram-simple --spec-ngram-simple-size-n 2 --spec-ngram-simple-size-m 7`', "98.4"]
        - ['`--spec-type ngram-simple --spec-ngram-simple-size-n 3 --spec-ngram-simple-size-m 15`', "131.3"]
        - ['`--spec-type ngram-simple --spec-ngram-simple-size-n 4 --spec-ngram-simple-size-m 31`', "131.1"]
        - ['`--spec-type ngram-map-k --spec-ngram-map-k-size-n 3 --spec-ngram-map-k-size-m 15`', "64.2"]
        - ['`--spec-type ngram-mod --spec-ngram-mod-n-match 3 --spec-ngram-mod-n-min 1 --spec-ngram-mod-n-max 15`', "127.5"]
        - ['`--spec-type ngram-simple --spec-ngram-simple-size-n 3 --spec-ngram-simple-size-m 15 --flash-attn off`', "128.2"]
