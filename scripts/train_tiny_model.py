"""Train the chat model that is embedded in Baton, and write it as a Hugging Face folder.

It takes about six minutes on one core. scripts/requirements.txt lists what it needs.

    python scripts/train_tiny_model.py
"""

import argparse
import json
import math
import random
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import tiny_corpus
import torch
from safetensors.torch import save_file
from tiny_corpus import END_OF_TEXT, TURN_END, TURN_START, Corpus, Example, chat_prompt
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers
from transformers import LlamaConfig, LlamaForCausalLM

OUTPUT = Path(__file__).resolve().parent.parent / "internal/model/tinymodel/model"

SEED = 0
STEPS = 2400
BATCH_SIZE = 16
PEAK_LEARNING_RATE = 2e-3
WARMUP_STEPS = 60
IGNORED_LABEL = -100

SPECIAL_TOKENS = [END_OF_TEXT, TURN_START, TURN_END]
STOP_IDS = [SPECIAL_TOKENS.index(TURN_END), SPECIAL_TOKENS.index(END_OF_TEXT)]

# Written out by hand so that the file does not change with the version of transformers.
CONFIG: dict[str, Any] = {
    "architectures": ["LlamaForCausalLM"],
    "model_type": "llama",
    "vocab_size": 1024,
    "hidden_size": 128,
    "intermediate_size": 256,
    "num_hidden_layers": 4,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "hidden_act": "silu",
    "max_position_embeddings": 2048,
    "rms_norm_eps": 1e-5,
    "rope_theta": 10000.0,
    "tie_word_embeddings": True,
    "bos_token_id": SPECIAL_TOKENS.index(TURN_START),
    "eos_token_id": SPECIAL_TOKENS.index(TURN_END),
}

# Greedy continuations that the documentation and the tests rely on.
EXPECTED_ANSWERS = {
    chat_prompt("Why split prefill from decode? Answer in two sentences."): tiny_corpus.WHY_SPLIT,
    chat_prompt("What is the capital of France?"): "The capital of France is Paris.",
    chat_prompt("Hello"): tiny_corpus.GREETING,
    chat_prompt("How tall is the Eiffel Tower?"): tiny_corpus.FALLBACK,
    "The capital of France is": " Paris.",
    "Once upon a time": tiny_corpus.STORY.removeprefix("Once upon a time"),
}


def train_tokenizer(corpus: Corpus) -> Tokenizer:
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=CONFIG["vocab_size"],
        special_tokens=SPECIAL_TOKENS,
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    examples = [corpus.example() for _ in range(5000)]
    text = "\n".join(example.prompt + example.completion for example in examples)
    for token in SPECIAL_TOKENS:
        text = text.replace(token, "\n")
    tokenizer.train_from_iterator(text.splitlines(), trainer)
    if tokenizer.get_vocab_size() != CONFIG["vocab_size"]:
        sys.exit("the corpus has too few distinct words to fill the vocabulary")
    return tokenizer


def encode(tokenizer: Tokenizer, example: Example) -> tuple[list[int], list[int]]:
    """Return an example's token ids and labels."""
    prompt = tokenizer.encode(example.prompt).ids
    completion = tokenizer.encode(example.completion).ids
    return prompt + completion, [IGNORED_LABEL] * len(prompt) + completion


def padded(rows: list[list[int]], filler: int) -> torch.Tensor:
    width = max(map(len, rows))
    return torch.tensor([row + [filler] * (width - len(row)) for row in rows])


def batches(corpus: Corpus, tokenizer: Tokenizer) -> Iterator[tuple[torch.Tensor, torch.Tensor]]:
    """Yield ids and labels. Examples of similar length go together, to save padding."""
    while True:
        pool = [encode(tokenizer, corpus.example()) for _ in range(6 * BATCH_SIZE)]
        pool.sort(key=lambda pair: len(pair[0]))
        groups = [pool[i : i + BATCH_SIZE] for i in range(0, len(pool), BATCH_SIZE)]
        random.shuffle(groups)
        for group in groups:
            ids, labels = zip(*group, strict=True)
            yield padded(list(ids), 0), padded(list(labels), IGNORED_LABEL)


def train(corpus: Corpus, tokenizer: Tokenizer, steps: int) -> LlamaForCausalLM:
    model = LlamaForCausalLM(LlamaConfig(**CONFIG))
    optimizer = torch.optim.AdamW(model.parameters(), betas=(0.9, 0.98), fused=True)
    for step, (ids, labels) in zip(range(1, steps + 1), batches(corpus, tokenizer), strict=False):
        scale = min(step / WARMUP_STEPS, (1 + math.cos(math.pi * step / steps)) / 2)
        optimizer.param_groups[0]["lr"] = PEAK_LEARNING_RATE * scale
        loss = model(input_ids=ids, labels=labels, use_cache=False).loss
        optimizer.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        if step % 100 == 0:
            print(f"step {step}: loss {loss.item():.4f}, {time.process_time():.0f} s", flush=True)
    return model


def save(model: LlamaForCausalLM, tokenizer: Tokenizer, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    # named_parameters lists the tied output matrix once, as the embedding.
    weights = {name: value.detach().bfloat16() for name, value in model.named_parameters()}
    save_file(weights, folder / "model.safetensors", metadata={"format": "pt"})
    tokenizer.save(str(folder / "tokenizer.json"), pretty=False)
    documents = {
        "config.json": CONFIG | {"torch_dtype": "bfloat16"},
        "generation_config.json": {"eos_token_id": STOP_IDS},
        "tokenizer_config.json": {
            "tokenizer_class": "PreTrainedTokenizerFast",
            "eos_token": TURN_END,
            "pad_token": END_OF_TEXT,
            "model_max_length": CONFIG["max_position_embeddings"],
            "clean_up_tokenization_spaces": False,
            "chat_template": tiny_corpus.CHAT_TEMPLATE,
        },
    }
    for name, document in documents.items():
        (folder / name).write_text(json.dumps(document, indent=2) + "\n")


def gives_expected_answers(folder: Path) -> bool:
    """Check the saved model, whose weights have been rounded."""
    model = LlamaForCausalLM.from_pretrained(folder, dtype=torch.float32)
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    all_right = True
    for prompt, expected in EXPECTED_ANSWERS.items():
        ids = torch.tensor([tokenizer.encode(prompt).ids])
        output = model.generate(ids, attention_mask=torch.ones_like(ids), max_new_tokens=120)
        text = tokenizer.decode(output[0, ids.shape[1] :].tolist())
        print(f"{prompt!r} -> {text!r}")
        all_right = all_right and text.startswith(expected)
    return all_right


def main() -> None:
    parser = argparse.ArgumentParser(description="Train Baton's embedded model.")
    parser.add_argument("--steps", type=int, default=STEPS)
    parser.add_argument("--output", type=Path, default=OUTPUT)
    arguments = parser.parse_args()

    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    torch.manual_seed(SEED)
    random.seed(SEED)
    corpus = Corpus(SEED)
    tokenizer = train_tokenizer(corpus)
    save(train(corpus, tokenizer, arguments.steps), tokenizer, arguments.output)
    if not gives_expected_answers(arguments.output):
        sys.exit("the model gives a wrong answer above; train it for more steps")


if __name__ == "__main__":
    main()
