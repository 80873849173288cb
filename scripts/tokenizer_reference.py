"""Write the reference values for internal/text/tokenizer's tests.

Trains a small tokenizer in the style of each model family, and records how
Hugging Face encodes and decodes 1,000 awkward strings with those and with two
real models. Needs `tokenizers`, `tiktoken`, `transformers` and the hub.

    python scripts/tokenizer_reference.py
"""

import base64
import json
import random
import re
import shutil
import tempfile
import zlib
from collections.abc import Callable, Iterable
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import tiktoken
from huggingface_hub import hf_hub_download
from tokenizers import (
    AddedToken,
    Regex,
    Tokenizer,
    decoders,
    models,
    normalizers,
    pre_tokenizers,
    processors,
    trainers,
)
from transformers import AutoTokenizer
from transformers.convert_slow_tokenizer import bytes_to_unicode

TESTDATA = Path(__file__).resolve().parent.parent / "internal/text/tokenizer/testdata"
REAL_MODELS = ["HuggingFaceTB/SmolLM2-135M-Instruct", "distilbert/distilgpt2"]
VOCAB_SIZE = 600

PROSE = (
    "the quick brown fox jumps over the lazy dog while a runner passes the baton and "
    "another one starts to run The Capital of France is Paris I'm sure it's what "
    "they've said we'll see DON'T you'D He'S 'tis rock'n'roll ''s unbelievable "
    'snake_case camelCase HTTPServer x+=1 a->b f(x) {"k":[1,2]} </div> #include '
    "https://example.com/a?b=c&d=%20 ... !!! ?! -- $5.99 C:\\dir"
)
NUMBERS = "0 7 42 123 1234567 3.14159 1,000,000 2nd 1e-9 ٣٤٥ ½ ² Ⅷ １２３ ①"
SCRIPTS = (
    "naïve café Straße İstanbul ΟΔΟΣ ſ 'ſ привет мир 你好世界 こんにちは カタカナ 한국어 "
    "مرحبا שלום नमस्ते ภาษาไทย ﬁne Ａ ㈱ Ǆ Ġ ĠĠthe Ċ ▁ ▁▁word 𝔘𝔫𝔦 😀 🎉🎉 👍🏽 🇫🇷 "
    "e\u0301 a\u0323\u0307 \u212b \u1112\u1161\u11ab 👨\u200d👩\u200d👧 ❤\ufe0f"
)
ODD = "\x00\x01\x04\x1b\x1c\x1f\x7f\xad\u180e\u200b\u202e\ufeff\ufffd\ue000\U0010ffff"
MARKERS = (
    "<|endoftext|> <|im_start|> <|im_end|> <|im_ <|im_end| <s> </s> <unk> <pad> "
    "<|begin_of_text|> <|eot_id|> <tool_call> <tool> <left> <right> <both> word WORD "
    "[INST] <0x41> <extra> <<s>>"
)
SPACES = [" "] * 12 + [""] * 6 + ["  ", "   ", " " * 9, "\t", "\n", "\n\n", "\r\n", "\r"]
SPACES += [" \n", "\n ", " \t ", "\x0b", "\x0c", "\x85", "\xa0", "\u2028", "\u3000"]
# Characters that all Unicode versions since 13 class alike.
CODE_POINTS = [(0x20, 0x24F), (0x370, 0x52F), (0x2000, 0x206F), (0x4E00, 0x9FA5)]

LLAMA3_PATTERN = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
QWEN_PATTERN = LLAMA3_PATTERN.replace("{1,3}", "")
UPPER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}&&[^\p{Han}]]"
LOWER = r"[\p{Ll}\p{Lm}\p{Lo}\p{M}&&[^\p{Han}]]"
KIMI_PATTERN = r"[\p{Han}]+|" + "".join(
    rf"[^\r\n\p{{L}}\p{{N}}]?{letters}(?i:'s|'t|'re|'ve|'m|'ll|'d)?|"
    for letters in (f"{UPPER}*{LOWER}+", f"{UPPER}+{LOWER}*")
)
KIMI_PATTERN += LLAMA3_PATTERN[LLAMA3_PATTERN.index(r"\p{N}{1,3}") :]
BYTE_TOKEN = re.compile(r"<0x[0-9A-F]{2}>")

Json = dict[str, Any]


def make_texts() -> list[str]:
    rng = random.Random(1)
    groups = [PROSE.split(), NUMBERS.split(), SCRIPTS.split(), MARKERS.split(), list(ODD)]

    def word() -> str:
        if rng.random() < 0.08:
            low, high = rng.choice(CODE_POINTS)
            return "".join(chr(rng.randint(low, high)) for _ in range(rng.randint(1, 4)))
        chosen = rng.choice(rng.choices(groups, weights=[10, 2, 4, 3, 1])[0])
        return chosen * rng.choice([1] * 15 + [2, 5])

    texts = ["", "a" * 300, " " * 100, "\n" * 50 + "x", "9" * 40, *SPACES, *ODD]
    texts = list(dict.fromkeys(texts + MARKERS.split()))
    while len(texts) < 1000:
        parts = [rng.choice(SPACES) + word() for _ in range(rng.randint(1, 9))]
        texts.append("".join(parts) + rng.choice(SPACES) * rng.randint(0, 1))
    return texts


def train(tokenizer: Any, corpus: list[str], special: list[str], **options: Any) -> None:
    trainer = trainers.BpeTrainer(
        vocab_size=VOCAB_SIZE, special_tokens=special, show_progress=False, **options
    )
    tokenizer.train_from_iterator(corpus, trainer)


def byte_level(corpus: list[str], steps: list[Any], special: list[str]) -> Any:
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(steps) if steps[1:] else steps[0]
    tokenizer.decoder = decoders.ByteLevel()
    train(tokenizer, corpus, special, initial_alphabet=pre_tokenizers.ByteLevel.alphabet())
    return tokenizer


def split_then_bytes(pattern: str) -> list[Any]:
    return [
        pre_tokenizers.Split(Regex(pattern), "isolated"),
        pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False),
    ]


def template(tokenizer: Any, single: str) -> Any:
    names = [name for name in single.split() if name != "$A"]
    special = [(name, tokenizer.token_to_id(name)) for name in names]
    return processors.TemplateProcessing(single=single, special_tokens=special)


def as_json(tokenizer: Any) -> Json:
    spec: Json = json.loads(tokenizer.to_str())
    return spec


def gpt2(corpus: list[str]) -> Json:
    """The oldest spelling: no model.type, no use_regex, merges as strings."""
    steps = [pre_tokenizers.ByteLevel(add_prefix_space=False)]
    tokenizer = byte_level(corpus, steps, ["<|endoftext|>"])
    tokenizer.post_processor = processors.ByteLevel()
    spec = as_json(tokenizer)
    del spec["model"]["type"], spec["pre_tokenizer"]["use_regex"]
    spec["model"]["merges"] = [" ".join(pair) for pair in spec["model"]["merges"]]
    return spec


def smollm(corpus: list[str]) -> Json:
    """Single digits, and a byte that has no token."""
    steps = [
        pre_tokenizers.Digits(individual_digits=True),
        pre_tokenizers.ByteLevel(add_prefix_space=False),
    ]
    tokenizer = byte_level(corpus, steps, ["<|endoftext|>", "<|im_start|>", "<|im_end|>"])
    spec = as_json(tokenizer)
    vocab = spec["model"]["vocab"]
    vocab["<unused>"] = vocab.pop("\u0104")
    return spec


def llama3(corpus: list[str]) -> Json:
    tokenizer = byte_level(corpus, split_then_bytes(LLAMA3_PATTERN), [])
    tokenizer.add_special_tokens(["<|begin_of_text|>", "<|eot_id|>"])
    tokenizer.post_processor = processors.Sequence(
        [processors.ByteLevel(), template(tokenizer, "<|begin_of_text|> $A")]
    )
    spec = as_json(tokenizer)
    # Without their merges, some words can be reached only through ignore_merges.
    spec["model"].update(ignore_merges=True, merges=spec["model"]["merges"][:-100])
    return spec


def qwen(corpus: list[str]) -> Json:
    tokenizer = byte_level(corpus, split_then_bytes(QWEN_PATTERN), [])
    tokenizer.normalizer = normalizers.NFC()
    tokenizer.add_special_tokens(["<|endoftext|>", "<|im_start|>", "<|im_end|>"])
    tokenizer.add_tokens([AddedToken("<tool_call>", normalized=False)])
    return as_json(tokenizer)


def sentencepiece(corpus: list[str], byte_fallback: bool) -> Any:
    model = models.BPE(unk_token="<unk>", fuse_unk=True, byte_fallback=byte_fallback)
    tokenizer = Tokenizer(model)
    tokenizer.pre_tokenizer = pre_tokenizers.Metaspace()
    tokenizer.decoder = decoders.Metaspace()
    train(tokenizer, corpus, ["<unk>", "<s>", "</s>"], max_token_length=12)
    if not byte_fallback:
        return tokenizer
    spec = as_json(tokenizer)
    vocab = spec["model"]["vocab"]
    for token in [f"<0x{value:02X}>" for value in range(256)] + ["▁▁"]:
        vocab.setdefault(token, len(vocab))
    spec["model"]["merges"].append(["▁", "▁"])
    tokenizer = Tokenizer.from_str(json.dumps(spec))
    tokenizer.post_processor = template(tokenizer, "<s> $A")
    tokenizer.decoder = decoders.Sequence(
        [
            decoders.Replace("▁", " "),
            decoders.ByteFallback(),
            decoders.Fuse(),
            decoders.Strip(" ", left=1),
        ]
    )
    return tokenizer


def llama2(corpus: list[str]) -> Json:
    tokenizer = sentencepiece(corpus, byte_fallback=True)
    tokenizer.normalizer = normalizers.Sequence(
        [normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")]
    )
    tokenizer.add_tokens([AddedToken("<extra>", normalized=True)])
    return as_json(tokenizer) | {"pre_tokenizer": None}


def mistral(corpus: list[str]) -> Json:
    tokenizer = sentencepiece(corpus, byte_fallback=True)
    tokenizer.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="first", split=False)
    tokenizer.add_special_tokens(["[INST]"])
    return as_json(tokenizer)


def metaspace(corpus: list[str]) -> Json:
    tokenizer = sentencepiece(corpus, byte_fallback=False)
    tokenizer.normalizer = normalizers.Sequence(
        [normalizers.NFKC(), normalizers.Replace(Regex(" {2,}"), " ")]
    )
    tokenizer.post_processor = template(tokenizer, "<s> $A </s>")
    return as_json(tokenizer)


def flags(corpus: list[str]) -> Json:
    """Every flag of an added token, and a prefix space."""
    tokenizer = byte_level(corpus, [pre_tokenizers.ByteLevel(add_prefix_space=True)], [])
    tokenizer.normalizer = normalizers.Sequence([normalizers.NFKD(), normalizers.Lowercase()])
    tokenizer.add_tokens(
        [
            AddedToken("<left>", lstrip=True, normalized=False),
            AddedToken("<right>", rstrip=True, normalized=False),
            AddedToken("<both>", lstrip=True, rstrip=True, special=True),
            AddedToken("word", single_word=True),
            AddedToken("[INST]", normalized=True),
            AddedToken("<tool"),
            AddedToken("<tool_call>"),
            AddedToken("你好", normalized=False),
        ]
    )
    return as_json(tokenizer)


def splits(corpus: list[str]) -> Json:
    """Every split behavior, unfused unknown tokens and no decoder."""
    tokenizer = Tokenizer(models.BPE(unk_token="<unk>"))
    train(tokenizer, corpus, ["<unk>"], max_token_length=6)
    tokenizer.normalizer = normalizers.NFD()
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(
        [
            pre_tokenizers.Split(Regex(r"[^\t]+"), "removed", invert=True),
            pre_tokenizers.Split("\n", "removed"),
            pre_tokenizers.Split(" ", "merged_with_previous"),
            pre_tokenizers.Split(Regex("[ae]"), "merged_with_next"),
            pre_tokenizers.Punctuation("contiguous"),
            pre_tokenizers.Digits(individual_digits=False),
        ]
    )
    return as_json(tokenizer)


STYLES: list[Callable[[list[str]], Json]] = [
    gpt2,
    smollm,
    llama3,
    qwen,
    llama2,
    mistral,
    metaspace,
    flags,
    splits,
]


def llama_class(style: str, model_type: str, **keys: object) -> Json:
    settings = {"tokenizer_class": "LlamaTokenizer"}
    return {"style": style, "model_type": model_type, "settings": settings | keys}


# A style's tokenizer.json beside settings that transformers may apply or ignore.
WITH_SETTINGS = {
    "llama-class": llama_class("llama2", "llama", legacy=False, add_prefix_space=None),
    "llama-legacy": llama_class("mistral", "llama", legacy=True),
    "llama-no-prefix": llama_class("llama2", "llama", add_prefix_space=False),
    "mistral-legacy": llama_class("mistral", "mistral", legacy=True),
    "llama-byte-level": llama_class("llama3", "llama", legacy=True),
}


def read_with_settings(case: Json) -> Any:
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        shutil.copy(TESTDATA / "models" / case["style"] / "tokenizer.json", folder)
        write_json(folder / "config.json", {"model_type": case["model_type"]})
        write_json(folder / "tokenizer_config.json", case["settings"])
        return AutoTokenizer.from_pretrained(folder).backend_tokenizer


def write_json(path: Path, value: object) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    text = json.dumps(value, ensure_ascii=False, separators=(",", ":"))
    path.write_text(text + "\n", encoding="utf-8")


def write_opt(corpus: list[str], folder: Path) -> Any:
    """Write a folder without tokenizer.json, and return transformers' reading of it."""
    steps = [pre_tokenizers.ByteLevel(add_prefix_space=False)]
    model = as_json(byte_level(corpus, steps, ["<s>", "<pad>", "</s>", "<unk>"]))["model"]
    end = {"content": "</s>", "normalized": True, "lstrip": False, "rstrip": False}
    named = {"bos_token": end, "eos_token": end, "unk_token": end}
    config = {role: token | {"__type": "AddedToken"} for role, token in named.items()}
    write_json(folder / "config.json", {"model_type": "opt"})
    write_json(folder / "tokenizer_config.json", config | {"add_bos_token": True})
    write_json(folder / "special_tokens_map.json", named | {"pad_token": "<pad>"})
    write_json(folder / "added_tokens.json", {"<extra>": len(model["vocab"])})
    return write_vocab_and_merges(model, folder)


def write_qwen_files(corpus: list[str], folder: Path) -> Any:
    """The same for Qwen, as its slow tokenizer saves itself."""
    spec = qwen(corpus)
    added = {token.pop("id"): token for token in spec["added_tokens"]}
    write_json(folder / "config.json", {"model_type": "qwen2"})
    write_json(folder / "tokenizer_config.json", {"added_tokens_decoder": added})
    return write_vocab_and_merges(spec["model"], folder)


def write_vocab_and_merges(model: Json, folder: Path) -> Any:
    write_json(folder / "vocab.json", model["vocab"])
    lines = ["#version: 0.2", *(" ".join(pair) for pair in model["merges"])]
    (folder / "merges.txt").write_text("\n".join(lines) + "\n", encoding="utf-8")
    return AutoTokenizer.from_pretrained(folder).backend_tokenizer


class Tiktoken:
    """A tiktoken encoding, behind the calls that write_golden makes."""

    def __init__(self, encoding: Any, skipped: set[int]) -> None:
        self.encoding, self.skipped = encoding, skipped

    def get_vocab_size(self) -> int:
        return int(self.encoding.n_vocab)

    def id_to_token(self, _id: int) -> None:
        """No token is a byte fallback."""

    def encode(self, text: str, **_options: bool) -> SimpleNamespace:
        return SimpleNamespace(ids=self.encoding.encode(text, allowed_special="all"))

    def decode(self, ids: list[int], skip_special_tokens: bool = True) -> str:
        skipped = self.skipped if skip_special_tokens else set()
        known = [i for i in ids if i < self.get_vocab_size() and i not in skipped]
        return str(self.encoding.decode(known))


def write_kimi(texts: list[str], folder: Path) -> Tiktoken:
    """Write a tiktoken.model whose ids are partly shuffled, so that ties and order matter."""
    trained = as_json(byte_level(texts, split_then_bytes(KIMI_PATTERN), []))["model"]["vocab"]
    values = {character: value for value, character in bytes_to_unicode().items()}
    tokens = [bytes(values[c] for c in token) for token in sorted(trained, key=trained.get)]
    tokens += ["".join(pair).encode() for pair in zip("e好lL", "你aCs", strict=True)]
    tokens = list(dict.fromkeys(tokens))
    tokens[300:] = random.Random(3).sample(tokens[300:], len(tokens) - 300)
    named = {0: "<s>", 1: "</s>", 2: "<|im_end|>", 5: "<tool_call>", 254: "<unk>", 255: "<pad>"}
    added = {
        len(tokens) + i: {"content": name, "special": name != "<tool_call>"}
        for i, name in named.items()
    }
    settings = {"tokenizer_class": "TikTokenTokenizer", "bos_token": "<s>", "eos_token": "</s>"}
    write_json(folder / "config.json", {"model_type": "kimi_k2"})
    write_json(folder / "tokenizer_config.json", settings | {"added_tokens_decoder": added})
    lines = [f"{base64.b64encode(token).decode()} {i}\n" for i, token in enumerate(tokens)]
    (folder / "tiktoken.model").write_text("".join(lines), encoding="ascii")
    special = range(len(tokens), len(tokens) + 256)
    encoding = tiktoken.Encoding(
        "kimi",
        pat_str=KIMI_PATTERN,
        mergeable_ranks={token: i for i, token in enumerate(tokens)},
        special_tokens={named.get(i - len(tokens), f"<|reserved_token_{i}|>"): i for i in special},
    )
    return Tiktoken(encoding, {i for i, token in added.items() if token["special"]})


def checksum(parts: Iterable[str]) -> str:
    return f"{zlib.crc32('|'.join(parts).encode()):08x}"


def random_ids(tokenizer: Any, rng: random.Random) -> list[int]:
    """Random ids, some beyond the vocabulary."""
    size = tokenizer.get_vocab_size()
    while True:
        ids = [rng.randrange(rng.choice([300, size + 5])) for _ in range(rng.randint(1, 6))]
        tokens = [tokenizer.id_to_token(i) or "" for i in ids]
        values = [int(token[3:5], 16) for token in tokens if BYTE_TOKEN.fullmatch(token)]
        # One bad byte makes `tokenizers` discard the good characters in the same run
        # of byte tokens, which a stream has already sent.
        good = bytes(values).decode(errors="ignore")
        if not good or all(value < 0x80 for value in values):
            return ids


def write_golden(name: str, tokenizer: Any, texts: list[str]) -> None:
    """Checksums stand in for the ids and texts, which would take megabytes."""
    sums = []
    for text in texts:
        plain = tokenizer.encode(text, add_special_tokens=False).ids
        framed = tokenizer.encode(text).ids
        parts = [" ".join(map(str, ids)) for ids in (plain, framed)]
        parts += [tokenizer.decode(framed, skip_special_tokens=s) for s in (False, True)]
        sums.append(checksum(parts))
    rng = random.Random(2)
    samples = [random_ids(tokenizer, rng) for _ in range(100)]
    decoded = [{"ids": ids, "text": tokenizer.decode(ids)} for ids in samples]
    write_json(TESTDATA / "golden" / f"{name}.json", {"sums": " ".join(sums), "decoded": decoded})


def main() -> None:
    for generated in ("golden", "models"):
        shutil.rmtree(TESTDATA / generated, ignore_errors=True)
    texts = make_texts()
    write_json(TESTDATA / "texts.json", texts)
    # Training on ASCII and a little more leaves most characters unknown.
    corpus = [re.sub(r"[^\n -~éïпривет你好]", "", text) for text in texts]
    for style in STYLES:
        path = TESTDATA / "models" / style.__name__ / "tokenizer.json"
        write_json(path, style(corpus))
        write_golden(style.__name__, Tokenizer.from_file(str(path)), texts)
    write_golden("opt", write_opt(corpus, TESTDATA / "models/opt"), texts)
    write_golden("qwen-files", write_qwen_files(corpus, TESTDATA / "models/qwen-files"), texts)
    write_golden("kimi", write_kimi(texts, TESTDATA / "models/kimi"), texts)
    write_json(TESTDATA / "settings.json", WITH_SETTINGS)
    for name, case in WITH_SETTINGS.items():
        write_golden(name, read_with_settings(case), texts)
    for model in REAL_MODELS:
        tokenizer = Tokenizer.from_file(hf_hub_download(model, "tokenizer.json"))
        write_golden(model.split("/")[1], tokenizer, texts)


if __name__ == "__main__":
    main()
