"""What the engine is compared on, against whom, and what it should reach."""

from dataclasses import dataclass, replace
from pathlib import Path

from baton_side import SMOLLM2
from workload import Workload

SHAPES = Path(__file__).resolve().parent / "shapes"
DENSE = (SMOLLM2, "qwen2.5-0.5b")
EXPERTS = ("ibm-granite/granite-3.1-1b-a400m-instruct",)
RECURRENT = ("qwen3.5-0.8b-third",)
LATENT = ("deepseek-v3-narrow",)
# The peer's best quantized formats need widths that divide by 256, which the dense models lack.
QUANTIZED = (SMOLLM2, "four-layers-2048")
MODELS = list(dict.fromkeys([*DENSE, *EXPERTS, *RECURRENT, *LATENT, *QUANTIZED]))
THREADS = [1, 2]

LLAMA_CPP = "llama.cpp"
LLAMA_CPP_Q8_0 = "llama.cpp's Q8_0"
IK_8_BITS = "ik_llama.cpp at 8 bits"
IK_4_BITS = "ik_llama.cpp at 4 bits"
VLLM = "vLLM's CPU build"
OWN_16_BITS = "Baton at 16 bits"
OWN_INT8 = "Baton's int8"
OWN_ONE_RANK = "Baton on one rank"
OWN_SHORT_CONTEXT = "Baton at a tenth of the context"


@dataclass(frozen=True)
class Rival:
    name: str
    target: float | None
    floor: float = 0  # the least ratio that passes
    or_share: float | None = None  # this share of the row's limit meets the target too


@dataclass(frozen=True)
class Limit:
    name: str
    share: str  # the field of a result
    aim: float


@dataclass(frozen=True)
class Trial:
    """Cheaper work, after which settings that took over margin times the best drop out."""

    work: Workload
    margin: float


@dataclass(frozen=True)
class Row:
    name: str
    work: Workload
    rivals: list[Rival]
    limit: Limit | None = None
    trials: tuple[Trial, ...] = ()
    quantization: str = "none"
    models: tuple[str, ...] = DENSE
    ranks: int = 1

    def takes(self, model: str, threads: int) -> bool:
        """A model of the user's choice gets the rows of the dense ones."""
        suits = model in self.models or (model not in MODELS and self.models in (DENSE, QUANTIZED))
        return suits and threads % self.ranks == 0


FMA_PEAK = Limit("FMA peak", "share_of_fma_peak", 0.8)
BANDWIDTH = Limit("memory bandwidth", "share_of_bandwidth", 0.85)

PREFILL = Workload(streams=1, context=0, steps=1, tokens=512)
LONG_PREFILL = Workload(streams=1, context=0, steps=1, tokens=2048)
ONE_STREAM = Workload(streams=1, context=16, steps=64, tokens=1)
MANY_STREAMS = Workload(streams=16, context=512, steps=8, tokens=1)
SHORT_PROMPT = Trial(Workload(streams=1, context=0, steps=1, tokens=64), margin=1.5)
SHORT_CONTEXTS = Trial(Workload(streams=16, context=2, steps=2, tokens=1), margin=1.5)

ROWS = {
    "prefill-512": Row(
        "Prefill, 512 tokens",
        PREFILL,
        [Rival(LLAMA_CPP, 1.2, floor=0.9), Rival(VLLM, 1)],
        FMA_PEAK,
        (SHORT_PROMPT,),
    ),
    "prefill-2048": Row(
        "Prefill, 2,048 tokens",
        LONG_PREFILL,
        [Rival(LLAMA_CPP, 1.5, floor=0.9), Rival(VLLM, 1)],
        FMA_PEAK,
        (SHORT_PROMPT, Trial(PREFILL, margin=1.2)),
    ),
    "decode-1": Row(
        "Decode, one stream",
        ONE_STREAM,
        [Rival(LLAMA_CPP, 1.5, floor=1, or_share=0.9), Rival(VLLM, 1)],
        BANDWIDTH,
    ),
    "decode-16": Row(
        "Decode, 16 streams at context 512",
        MANY_STREAMS,
        [Rival(LLAMA_CPP, 2.5, floor=1), Rival(VLLM, 1)],
        BANDWIDTH,
        (SHORT_CONTEXTS,),
    ),
    "int8-decode": Row(
        "int8 decode, one stream",
        ONE_STREAM,
        [Rival(OWN_16_BITS, 1.7, floor=0.9), Rival(LLAMA_CPP_Q8_0, 1)],
        BANDWIDTH,
        quantization="int8",
    ),
    "int8-prefill": Row(
        "int8 prefill, 512 tokens",
        PREFILL,
        [Rival(OWN_16_BITS, None, floor=0.9), Rival(IK_8_BITS, 1.15)],
        quantization="int8",
        models=QUANTIZED,
    ),
    "int4-prefill": Row(
        "int4 prefill, 512 tokens",
        PREFILL,
        [Rival(OWN_INT8, None), Rival(IK_4_BITS, 1.15)],
        quantization="int4",
        models=QUANTIZED,
    ),
    "int4-decode": Row(
        "int4 decode, one stream",
        ONE_STREAM,
        [Rival(OWN_INT8, 1.4, floor=1), Rival(IK_4_BITS, 1.4)],
        BANDWIDTH,
        quantization="int4",
        models=QUANTIZED,
    ),
    "experts-prefill": Row(
        "Experts: prefill, 512 tokens",
        PREFILL,
        [Rival(LLAMA_CPP, 1.3, floor=0.9)],
        FMA_PEAK,
        (SHORT_PROMPT,),
        models=EXPERTS,
    ),
    "experts-decode-1": Row(
        "Experts: decode, one stream",
        ONE_STREAM,
        [Rival(LLAMA_CPP, 1.5, floor=1)],
        BANDWIDTH,
        models=EXPERTS,
    ),
    "experts-decode-16": Row(
        "Experts: decode, 16 streams at context 512",
        MANY_STREAMS,
        [Rival(LLAMA_CPP, 2, floor=1)],
        BANDWIDTH,
        (SHORT_CONTEXTS,),
        models=EXPERTS,
    ),
    "fp8-decode": Row(
        "FP8 decode, one stream",
        ONE_STREAM,
        [Rival(OWN_16_BITS, 1.6, floor=0.9), Rival(LLAMA_CPP_Q8_0, None)],
        BANDWIDTH,
        quantization="fp8",
        models=EXPERTS,
    ),
    "fp8-prefill": Row(
        "FP8 prefill, 512 tokens",
        PREFILL,
        [Rival(OWN_16_BITS, None), Rival(LLAMA_CPP_Q8_0, None)],
        quantization="fp8",
        models=EXPERTS,
    ),
}
ROWS |= {
    "recurrent-prefill": Row(
        "Recurrent: prefill, 512 tokens",
        PREFILL,
        [Rival(LLAMA_CPP, 1.2, floor=0.9)],
        FMA_PEAK,
        (SHORT_PROMPT,),
        models=RECURRENT,
    ),
    "recurrent-decode-1": Row(
        "Recurrent: decode, one stream",
        Workload(streams=1, context=16, steps=32, tokens=1),
        [Rival(LLAMA_CPP, 1.4, floor=1)],
        BANDWIDTH,
        models=RECURRENT,
    ),
    "recurrent-decode-16": Row(
        "Recurrent: decode, 16 streams at context 512",
        MANY_STREAMS,
        [Rival(LLAMA_CPP, 1.4, floor=1)],
        BANDWIDTH,
        (SHORT_CONTEXTS,),
        models=RECURRENT,
    ),
    "recurrent-layer": Row(
        "Recurrent: decode in one layer, at context 1,280",
        Workload(streams=1, context=1280, steps=32, tokens=1, recurrent_layer=True),
        [Rival(OWN_SHORT_CONTEXT, 0.95, floor=0.8)],
        models=RECURRENT,
    ),
}
ROWS |= {
    f"latent-{key}": replace(
        ROWS[like],
        name=f"Latent: {ROWS[like].name.removeprefix('Experts: ')}",
        rivals=[rival],
        models=LATENT,
    )
    for key, like, rival in [
        ("prefill", "experts-prefill", Rival(LLAMA_CPP, 1.2, floor=0.9)),
        ("decode-1", "experts-decode-1", Rival(LLAMA_CPP, 1.4, floor=1)),
        ("decode-16", "experts-decode-16", Rival(LLAMA_CPP, 1.4, floor=1)),
    ]
}
# SmolLM2 has three KV heads, which two ranks cannot share.
ROWS |= {
    f"two-ranks-{key}": Row(
        f"Two ranks: {ROWS[key].name[0].lower()}{ROWS[key].name[1:]}",
        ROWS[key].work,
        [Rival(OWN_ONE_RANK, 0.9, floor=0.7)],
        models=tuple(model for model in DENSE + EXPERTS if model != SMOLLM2),
        ranks=2,
    )
    for key in ("prefill-512", "decode-1", "decode-16")
}
DEFAULT_ROWS = [key for key in ROWS if key != "fp8-prefill"]
