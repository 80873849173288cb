"""Check the PTX interpreter on PTX from an independent compiler.

    python scripts/check_interpreter.py LIBCUDA    # make test-ptx-triton

Triton compiles the kernels of triton_kernels.py, which needs no GPU. They run through
the driver library that is named, and must agree with NumPy. Triton's authors checked its
output on real GPUs, so a misreading of the PTX ISA shows as a wrong result. To prove
that, the script then rewrites the PTX as each of several misreadings would take it, and
expects a wrong result from each.
"""

import ctypes
import re
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import triton
import triton_kernels
from numpy.typing import NDArray
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

Matrix: TypeAlias = NDArray[np.float64]
Codes: TypeAlias = NDArray[np.uint16]

# The largest error, as a share of 1 + |result|: twice the spacing of each format near 1.
TOLERANCES = {"bf16": 2.0**-6, "fp16": 2.0**-9}
WARPS = 4

# What is misread, the pattern, and what it becomes.
MISREADINGS = [
    ("the order of mma's A", r"(mma\.sync[^}]+\},\s*\{[^,]+,)([^,]+,)([^,]+,)", r"\1\3\2"),
    ("the order of mma's B", r"(mma\.sync(?:[^}]+\}){2},\s*\{)([^,]+),([^}]+)", r"\1\3,\2"),
    ("ldmatrix.trans", r"(ldmatrix\S*)\.trans", r"\1"),
    ("the order of cvt's pair", r"(cvt\.rn\.b?f16x2\.f32[^,]+,)([^,]+),([^;]+)", r"\1\3,\2"),
    ("shfl's mode", r"shfl\.sync\.bfly", "shfl.sync.down"),
]


class Driver:
    """The few calls of the CUDA driver that a launch needs. Nothing is ever freed."""

    def __init__(self, path: str) -> None:
        self.library = ctypes.CDLL(path)
        context, self.stream = ctypes.c_void_p(), ctypes.c_void_p()
        self.call("cuInit", 0)
        self.call("cuDevicePrimaryCtxRetain", ctypes.byref(context), 0)
        self.call("cuCtxSetCurrent", context)
        self.call("cuStreamCreateWithPriority", ctypes.byref(self.stream), 1, 0)

    def call(self, name: str, *arguments: object) -> None:
        if result := self.library[name](*arguments):
            sys.exit(f"{name} failed with {result}")

    def load(self, ptx: str, name: str) -> ctypes.c_void_p:
        module, function = ctypes.c_void_p(), ctypes.c_void_p()
        log = ctypes.create_string_buffer(1024)
        options = (ctypes.c_int * 2)(5, 6)  # the error log, and its size
        values = (ctypes.c_size_t * 2)(ctypes.addressof(log), len(log))
        if self.library.cuModuleLoadDataEx(ctypes.byref(module), ptx.encode(), 2, options, values):
            sys.exit(f"{name}: {log.value.decode()}")
        self.call("cuModuleGetFunction", ctypes.byref(function), module, name.encode())
        return function

    def upload(self, codes: Codes) -> tuple[ctypes.c_void_p, ctypes.c_void_p]:
        """Return the array's copies on the device and in pinned memory."""
        device, pinned, size = ctypes.c_void_p(), ctypes.c_void_p(), ctypes.c_size_t(codes.nbytes)
        self.call("cuMemAlloc_v2", ctypes.byref(device), size)
        self.call("cuMemHostAlloc", ctypes.byref(pinned), size, 1)
        ctypes.memmove(pinned, codes.tobytes(), codes.nbytes)
        self.call("cuMemcpyHtoDAsync_v2", device, pinned, size, self.stream)
        return device, pinned

    def download(self, device: ctypes.c_void_p, pinned: ctypes.c_void_p, size: int) -> Codes:
        self.call("cuMemcpyDtoHAsync_v2", pinned, device, ctypes.c_size_t(size), self.stream)
        while self.library.cuStreamQuery(self.stream) == 600:  # not ready
            pass
        self.call("cuStreamQuery", self.stream)
        return np.frombuffer(ctypes.string_at(pinned, size), np.uint16)


def encode(values: Matrix, dtype: str) -> Codes:
    if dtype == "fp16":
        return values.astype(np.float16).view(np.uint16)
    return (values.astype(np.float32).view(np.uint32) >> 16).astype(np.uint16)


def decode(codes: Codes, dtype: str) -> Matrix:
    if dtype == "fp16":
        return codes.view(np.float16).astype(np.float64)
    return (codes.astype(np.uint32) << 16).view(np.float32).astype(np.float64)


def attend(q: Matrix, k: Matrix, v: Matrix) -> Matrix:
    weights = np.tril(np.exp(q @ k.T / 8))
    return np.asarray(weights / weights.sum(1, keepdims=True) @ v)


def normalize(x: Matrix) -> Matrix:
    return np.asarray((x - x.mean(1, keepdims=True)) / x.std(1, keepdims=True))


@dataclass(frozen=True)
class Case:
    """A kernel takes its inputs, its output, and then the sizes."""

    kernel: Any
    shapes: list[tuple[int, int]]
    sizes: list[int]
    grid: tuple[int, int]
    reference: Callable[..., Matrix]


# Sizes that are multiples of 16 get cp.async and wide accesses, and the others narrow ones.
CASES = [
    Case(triton_kernels.product, [(100, 208), (208, 80)], [100, 80, 208], (2, 2), np.matmul),
    Case(triton_kernels.product, [(37, 75), (75, 69)], [37, 69, 75], (1, 2), np.matmul),
    Case(triton_kernels.attention, [(150, 64)] * 3, [150], (3, 1), attend),
    Case(triton_kernels.normalize, [(5, 1008)], [1008], (5, 1), normalize),
    Case(triton_kernels.normalize, [(5, 777)], [777], (5, 1), normalize),
]


class Trial:
    """One case, compiled for one format."""

    def __init__(self, case: Case, dtype: str) -> None:
        self.case, self.dtype = case, dtype
        self.name = f"{case.kernel.__name__} {dtype} {case.sizes}"
        pointers = len(case.shapes) + 1
        types = [f"*{dtype}"] * pointers + ["i32"] * len(case.sizes)
        aligned = [True] * pointers + [size % 16 == 0 for size in case.sizes]
        source = ASTSource(
            case.kernel,
            dict(zip(case.kernel.arg_names, types, strict=True)),
            attrs={(i,): [["tt.divisibility", 16]] for i, yes in enumerate(aligned) if yes},
        )
        compiled = triton.compile(source, GPUTarget("cuda", 80, 32), {"num_warps": WARPS})
        self.ptx: str = compiled.asm["ptx"]
        self.shared_bytes: int = compiled.metadata.shared

    def error(self, driver: Driver, ptx: str) -> float:
        """Return the largest error, as a multiple of the tolerance."""
        random = np.random.default_rng(1)
        inputs = [encode(random.normal(size=shape), self.dtype) for shape in self.case.shapes]
        want = self.case.reference(*(decode(codes, self.dtype) for codes in inputs))
        out, pinned = driver.upload(encode(np.full_like(want, np.nan), self.dtype))
        arguments: list[Any] = [driver.upload(codes)[0] for codes in inputs]
        arguments += [out, *map(ctypes.c_int, self.case.sizes)]
        arguments += [ctypes.c_void_p(), ctypes.c_void_p()]  # Triton's scratch areas, unused
        addresses = (ctypes.c_void_p * len(arguments))(*map(ctypes.addressof, arguments))
        function = driver.load(ptx, self.case.kernel.__name__)
        shape = (*self.case.grid, 1, 32 * WARPS, 1, 1, self.shared_bytes)
        driver.call("cuLaunchKernel", function, *shape, driver.stream, addresses, None)
        got = decode(driver.download(out, pinned, 2 * want.size), self.dtype).reshape(want.shape)
        errors = np.nan_to_num(np.abs(got - want) / (1 + np.abs(want)), nan=1e9, posinf=1e9)
        return float(errors.max() / TOLERANCES[self.dtype])


def problems(driver: Driver) -> Iterator[str]:
    trials = [Trial(case, dtype) for case in CASES for dtype in TOLERANCES]
    for trial in trials:
        error = trial.error(driver, trial.ptx)
        print(f"{trial.name:32} off by {error:.2f} of the tolerance")
        if error > 1:
            yield f"{trial.name} disagrees with NumPy"
    for subject, pattern, replacement in MISREADINGS:
        affected = [trial for trial in trials if re.search(pattern, trial.ptx)]
        caught = sum(t.error(driver, re.sub(pattern, replacement, t.ptx)) > 1 for t in affected)
        print(f"misreading {subject} fails {caught} of the {len(affected)} kernels that have it")
        if not caught:
            yield f"misreading {subject} goes unnoticed"


def main() -> None:
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    if found := list(problems(Driver(sys.argv[1]))):
        sys.exit("\n".join(found))


if __name__ == "__main__":
    main()
