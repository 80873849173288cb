"""Write a Llama checkpoint as a GGUF file that llama-server can serve, with its tokenizer.

python bench/gguf_for_server.py FOLDER f16|bf16 FILE
"""

import json
import sys
from pathlib import Path

import gguf
import gguf_weights


def add_tokenizer(writer: gguf.GGUFWriter, folder: Path) -> None:
    spec = json.loads((folder / "tokenizer.json").read_text())
    splitting = json.dumps(spec["pre_tokenizer"])
    if spec["model"]["type"] != "BPE" or "ByteLevel" not in splitting or "Split" in splitting:
        raise SystemExit(f"{folder}: only tokenizers like GPT-2's or SmolLM's can be converted")
    ids = spec["model"]["vocab"] | {added["content"]: added["id"] for added in spec["added_tokens"]}
    special = {added["content"] for added in spec["added_tokens"] if added["special"]}
    tokens = sorted(ids, key=ids.get)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm" if "Digits" in splitting else "gpt-2")
    writer.add_token_list(tokens)
    writer.add_token_types(
        [gguf.TokenType.CONTROL if token in special else gguf.TokenType.NORMAL for token in tokens]
    )
    gguf.SpecialVocab(folder, load_merges=True).add_to_gguf(writer, quiet=True)


if __name__ == "__main__":
    if len(sys.argv) != 4:
        sys.exit(__doc__)
    gguf_weights.convert(Path(sys.argv[1]), sys.argv[2], Path(sys.argv[3]), add_tokenizer)
