"""Pins the simulator's reading of Blackwell's instructions to code that is known to run on those cards.

Triton compiles the kernels of triton_kernels.py, for which it needs no GPU, and the simulator must get NumPy's results
exactly. Then mistakes are planted in that PTX, and each must be reported or give a wrong result."""

import ctypes
import functools
import re
import runpy
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import pytest

triton = pytest.importorskip("triton", "3.9", "Triton is not installed, so Blackwell's model is not pinned")
ml_dtypes = pytest.importorskip("ml_dtypes")

TYPES = {
    "fp16": np.float16,
    "bf16": ml_dtypes.bfloat16,
    "fp32": np.float32,
    "fp8e4nv": ml_dtypes.float8_e4m3fn,
    "fp8e5": ml_dtypes.float8_e5m2,
    "i8": np.int8,
    "u8": np.uint8,
    "i32": np.int32,
}
NAMES = {np.dtype(dtype): name for name, dtype in TYPES.items()}
E2M1 = np.array([0, 0.5, 1, 1.5, 2, 3, 4, 6, -0.0, -0.5, -1, -1.5, -2, -3, -4, -6])


@dataclass
class Described:
    """An array that is passed as a tensor descriptor."""

    array: np.ndarray
    block: list
    layout: str = ""  # for Gluon


@dataclass
class Call:
    kernel: str
    arguments: list
    expected: np.ndarray
    constants: dict
    options: dict = field(default_factory=dict)
    blocks: int = 1


def integers(rng, name, *shape):
    return rng.integers(-4, 5, shape).astype(np.float32).astype(TYPES[name])


def exact(array):
    return array.astype(np.float64)


def product(rng, kind, M, N, BK, major="kk", other=None, result="fp32", **options):
    a, b = integers(rng, kind, M, 3 * BK), integers(rng, other or kind, 3 * BK, N)
    stored = [a if major[0] == "k" else a.T.copy(), b.T.copy() if major[1] == "k" else b]
    constants = {"M": M, "N": N, "K": 3 * BK, "BK": BK, "MAJOR": major}
    return Call("product", [*stored, np.zeros((M, N), TYPES[result])], exact(a) @ exact(b), constants, options)


def chained(rng, kind, M, N=64, D=64, steps=2):
    q, k, v = integers(rng, kind, M, D), integers(rng, kind, steps, N, D), integers(rng, kind, steps, N, D)
    total = 0
    for keys, values in zip(exact(k), exact(v), strict=True):
        scores = exact(q) @ keys.T
        total = 2 * total + scores.max(1, keepdims=True) + scores.clip(-3, 4) @ values
    return Call("chained", [q, k, v, np.zeros((M, D), np.float32)], total, {"M": M, "N": N, "D": D, "STEPS": steps})


def by_descriptor(rng, kind, M, N, BK, transposed=True, roles=False, **options):
    K = 5 * BK
    a, b = integers(rng, kind, 2 * M, K), integers(rng, kind, K, N)
    second = Described(b.T.copy(), [N, BK]) if transposed else Described(b, [BK, N])
    arguments = [Described(a, [M, BK]), second, Described(np.zeros((2 * M, N), np.float32), [M, N])]
    constants = {"K": K, "TRANSPOSED": transposed, "ROLES": roles}
    return Call("by_descriptor", arguments, exact(a) @ exact(b), constants, options, blocks=2)


def block_scaled(rng, form, block, rows, K):
    """The elements as they are stored, their scales, and the values that they stand for."""
    if form == "e2m1":
        codes = rng.integers(0, 16, (rows, K), np.uint8)
        stored, values = codes[:, ::2] | codes[:, 1::2] << 4, E2M1[codes]
    else:
        stored = integers(rng, {"e4m3": "fp8e4nv", "e5m2": "fp8e5"}[form], rows, K)
        values = exact(stored)
    powers = rng.integers(-1, 2, (rows, K // block))
    factors = 2.0**powers * (rng.choice([1, 1.5], powers.shape) if block == 16 else 1)
    scales = factors.astype(TYPES["fp8e4nv"]) if block == 16 else (powers + 127).astype(np.uint8)
    return stored, scales, values * factors.repeat(block, 1)


def scaled(rng, A, B, block=32, M=128, N=128, BK=128):
    (a, a_scales, x), (b, b_scales, y) = block_scaled(rng, A, block, M, 2 * BK), block_scaled(rng, B, block, N, 2 * BK)
    constants = {"M": M, "N": N, "K": 2 * BK, "BK": BK, "A": A, "B": B, "BLOCK": block}
    return Call("scaled", [a, b, a_scales, b_scales, np.zeros((M, N), np.float32)], x @ y.T, constants)


def scaled_by_descriptor(rng, form, block=32, N=128, BK=128, steps=3):
    elements, scales, values = [], [], []
    for rows in 128, N:
        stored, plain, value = block_scaled(rng, form, block, rows, steps * BK)
        chunks = plain.reshape(rows // 128, 4, 32, -1, 4).transpose(0, 3, 2, 1, 4).reshape(1, rows // 128, -1, 2, 256)
        elements.append(Described(stored, [rows, stored.shape[1] // steps]))
        scales.append(Described(chunks.copy(), [1, rows // 128, BK // block // 4, 2, 256]))
        values.append(value)
    arguments = [*elements, *scales, Described(np.zeros((128, N), np.float32), [128, N])]
    return Call("scaled_by_descriptor", arguments, values[0] @ values[1].T, {"STEPS": steps, "FORMAT": form})


def distinct(kind, M, N):
    return (np.arange(M * N, dtype=f"u{np.dtype(TYPES[kind]).itemsize}").reshape(M, N) + 1).view(TYPES[kind])


def round_trip(rng, store, load, kind="fp32", M=128, N=32):
    x = distinct(kind, M, N)
    return Call("round_trip", [x, np.zeros_like(x)], x, {"M": M, "N": N, "STORE": store, "LOAD": load})


def copied(rng, N, swizzle):
    x = distinct("fp32", 128, N)
    return Call("copied", [x, np.zeros_like(x)], x, {"N": N, "SWIZZLE": swizzle})


def one_product(rng, M, N, K, kernel="one_product", blocks=1, **constants):
    a, b = integers(rng, "fp16", M, K), integers(rng, "fp16", K, N)
    arguments = [a, b, np.zeros((M, N), np.float32)]
    return Call(kernel, arguments, exact(a) @ exact(b), {"M": M, "N": N, "K": K} | constants, {"num_ctas": blocks})


def pair_by_descriptor(rng, M, N, K):
    call = one_product(rng, M, N, K, "pair_by_descriptor", 2)
    for i, split in enumerate([[1, 0], [0, 1]]):
        layout = f",NVMMASharedLayout(swizzle_byte_width=128, element_bitwidth=16, rank=2, cga_layout=[{split}])"
        call.arguments[i] = Described(call.arguments[i], list(call.arguments[i].shape), layout)
    return replace(call, constants={})


def pair_scaled(rng):
    call = scaled(rng, "e4m3", "e4m3", M=256, N=128, BK=64)
    return replace(call, kernel="pair_scaled", constants={"M": 256, "N": 128, "K": 128}, options={"num_ctas": 2})


def case(family, pattern, make, *arguments, **options):
    return family, pattern, lambda rng: make(rng, *arguments, **options)


# Each has the family, a pattern for what its PTX is there to pin, and how to call it.
CASES = {
    "f16": case(100, "kind::f16", product, "fp16", 128, 128, 64),
    "bf16": case(100, "kind::f16", product, "bf16", 128, 256, 32, num_warps=8),
    "f16-sums": case(100, "pack::16b", product, "fp16", 128, 64, 16, result="fp16"),
    "tf32": case(100, "kind::tf32", product, "fp32", 128, 64, 32),
    "e4m3": case(100, "kind::f8f6f4", product, "fp8e4nv", 128, 64, 128),
    "e5m2-e4m3": case(100, "kind::f8f6f4", product, "fp8e5", 128, 32, 64, other="fp8e4nv"),
    "e4m3-mn-major": case(100, "kind::f8f6f4", product, "fp8e4nv", 128, 128, 64, "mn"),
    "i8": case(100, "kind::i8", product, "i8", 128, 64, 64, result="i32"),
    "n-major": case(100, "kind::f16", product, "bf16", 128, 128, 64, "kn"),
    "n-major-narrow": case(100, "kind::f16", product, "bf16", 128, 16, 32, "kn"),
    "m-major": case(100, "kind::f16", product, "fp16", 128, 32, 32, "mk"),
    "m64": case(100, "16x32bx2", product, "fp16", 64, 64, 64),
    "m64-mn-major": case(100, "16x32bx2", product, "bf16", 64, 128, 32, "mn"),
    "m256": case(100, "kind::f16", product, "fp16", 256, 64, 32),
    "unswizzled": case(100, "kind::f16", one_product, 128, 32, 32, SWIZZLE=0),
    "swizzle-32": case(100, "kind::f16", one_product, 128, 64, 64, SWIZZLE=32),
    "a-in-tmem": case(100, r"kind::f16 \[[^]]*\], \[", chained, "fp16", 128),
    "a-in-tmem-m64": case(100, r"kind::f16 \[[^]]*\], \[", chained, "bf16", 64),
    "a-in-tmem-e4m3": case(100, r"kind::f8f6f4 \[[^]]*\], \[", chained, "fp8e4nv", 128),
    "tma": case(100, "cp.async.bulk.tensor", by_descriptor, "bf16", 128, 128, 64),
    "tma-n-major": case(100, "cp.async.bulk.tensor", by_descriptor, "fp16", 128, 128, 32, transposed=False),
    "roles": case(100, "setmaxnreg", by_descriptor, "bf16", 128, 128, 64, roles=True),
    "roles-e4m3": case(100, "setmaxnreg", by_descriptor, "fp8e4nv", 128, 64, 128, roles=True),
    "mxfp8": case(100, "kind::mxf8f6f4", scaled, "e4m3", "e4m3"),
    "mxfp8-wide": case(100, "kind::mxf8f6f4", scaled, "e5m2", "e4m3", N=256),
    "mxfp8-mxfp4": case(100, "kind::mxf8f6f4", scaled, "e4m3", "e2m1"),
    "mxfp4": case(100, r"kind::mxf4\.", scaled, "e2m1", "e2m1"),
    "nvfp4": case(100, "kind::mxf4nvf4", scaled, "e2m1", "e2m1", 16),
    "mxfp8-cp": case(100, "tcgen05.cp.*warpx4", scaled_by_descriptor, "e4m3"),
    "mxfp4-cp": case(100, "tcgen05.cp.*warpx4", scaled_by_descriptor, "e2m1", N=256, BK=256),
    "nvfp4-cp": case(100, "tcgen05.cp.*warpx4", scaled_by_descriptor, "e2m1", 16),
    "cp-128x256b": case(100, "tcgen05.cp.*128x256b", copied, 32, 128),
    "cp-128x128b": case(100, "tcgen05.cp.*128x128b", copied, 4, 0),
    "ld-16x64b": case(100, r"ld\.\S*16x64b", round_trip, "32x32b", "16x64b"),
    "ld-16x128b": case(100, r"ld\.\S*16x128b", round_trip, "32x32b", "16x128b"),
    "ld-16x256b": case(100, r"ld\.\S*16x256b", round_trip, "32x32b", "16x256b"),
    "st-16x64b": case(100, r"st\.\S*16x64b", round_trip, "16x64b", "32x32b"),
    "st-16x128b": case(100, r"st\.\S*16x128b", round_trip, "16x128b", "32x32b"),
    "st-16x256b": case(100, r"st\.\S*16x256b", round_trip, "16x256b", "32x32b"),
    "st-16x32bx2": case(100, r"st\.\S*16x32bx2", round_trip, "32x32b", "16x256b", M=64),
    "packed": case(100, r"16x128b\S*pack::16b", round_trip, "32x32b", "16x128b", "fp16"),
    "pair": case(100, "mma.cta_group::2", one_product, 256, 128, 64, "pair_product", 2),
    "pair-m128": case(100, "mma.cta_group::2", one_product, 128, 128, 32, "pair_product", 2),
    "pair-tma": case(100, "cp.async.bulk.tensor.*cta_group::2", pair_by_descriptor, 256, 128, 64),
    "pair-mxfp8": case(100, "cta_group::2.kind::mxf8f6f4", pair_scaled),
    "cluster": case(100, "cluster_ctarank", by_descriptor, "bf16", 256, 128, 64, transposed=False, num_ctas=2),
    "sm120-tma": case(120, "cp.async.bulk.tensor", by_descriptor, "bf16", 64, 64, 64),
    "sm120-mxfp8": case(120, "kind::mxf8f6f4", scaled, "e4m3", "e4m3", N=32),
    "sm120-mxfp8-e5m2": case(120, "kind::mxf8f6f4", scaled, "e5m2", "e5m2", M=64, N=32),
    "sm120-decoded-e4m3": case(120, "cvt.*e4m3x2", scaled, "e4m3", "e2m1", N=32),
    "sm120-decoded-e2m1": case(120, "cvt.*e2m1x2", scaled, "e2m1", "e5m2", M=16, N=32, BK=32),
    "sm120-mxfp4": case(120, "kind::mxf4.*2X", scaled, "e2m1", "e2m1", N=32),
    "sm120-nvfp4": case(120, "kind::mxf4nvf4.*4X", scaled, "e2m1", "e2m1", 16, N=32),
}


@functools.cache
def kernels():
    return runpy.run_path(str(Path(__file__).with_name("triton_kernels.py")))


def type_of(argument):
    if isinstance(argument, Described):
        return f"tensordesc<{NAMES[argument.array.dtype]}{argument.block}{argument.layout}>"
    return f"*{NAMES[argument.dtype]}"


def generate(family, call):
    from triton.backends.compiler import GPUTarget
    from triton.experimental.gluon._runtime import GluonASTSource

    kernel = kernels()[call.kernel]
    types = [*map(type_of, call.arguments), *["constexpr"] * len(call.constants)]
    aligned = {(i,): [["tt.divisibility", 16]] for i, name in enumerate(types) if name[0] == "*"}
    source = GluonASTSource if kernel.is_gluon() else triton.compiler.ASTSource
    signature = dict(zip(kernel.arg_names, types, strict=True))
    target = GPUTarget("cuda", family, 32)
    return triton.compile(
        source(kernel, signature, call.constants, aligned), target, call.options | {"enable_fp_fusion": True}
    )


class Generated:
    """One case's PTX, and a way to run it or an edit of it."""

    def __init__(self, gpu, name):
        family, self.pattern, make = CASES[name]
        self.gpu, self.call = gpu, make(np.random.default_rng(1))
        compiled = generate(family, self.call)
        # Triton lets TMA overwrite the word from which it has read its allocation's address, with no proxy fence.
        self.ptx = re.sub(
            r"ld.shared.b32.*\[global_smem\];", r"\g<0>\nfence.proxy.async;", compiled.asm["ptx"], count=1
        )
        self.metadata = compiled.metadata
        gpu.set(capability=f"{family // 10}.0", allow="tcgen05-fence")  # Triton emits neither fence

    def describe(self, array, address, layout):
        """A descriptor is a map, its extents and its strides."""
        tiled = self.gpu.Tiled(
            array.view(f"u{array.itemsize}"), layout["block_size"], [0, 32, 64, 128][layout["swizzle"]]
        )
        strides = [ctypes.c_int64(stride // array.itemsize) for stride in array.strides]
        return [self.gpu.encode(tiled, address), *map(ctypes.c_int32, array.shape), *strides]

    def run(self, ptx):
        layouts, parameters = iter(self.metadata.tensordesc_meta or []), []
        for argument in self.call.arguments:
            array = getattr(argument, "array", argument)
            address = self.gpu.upload(array)
            parameters += [address] if array is argument else self.describe(array, address, next(layouts))
        scratch, cluster = [ctypes.c_uint64(), ctypes.c_uint64()], self.metadata.num_ctas
        kernel = self.gpu.load(ptx.replace(f".entry {self.call.kernel}(", ".entry k("), legal=False)
        threads = int(re.search(r"\.reqntid (\d+)", ptx)[1])
        self.gpu.launch(
            kernel, parameters + scratch, threads, self.call.blocks * cluster, self.metadata.shared, cluster
        )
        result = np.empty_like(array)
        self.gpu.download(result, address)
        return result


@pytest.fixture
def generated(gpu, build, monkeypatch):
    monkeypatch.setenv("TRITON_CACHE_DIR", str(build / "triton-cache"))
    return functools.partial(Generated, gpu)


@pytest.mark.parametrize("name", CASES)
def test_what_triton_generates_agrees_with_numpy(generated, name):
    code = generated(name)
    assert re.search(code.pattern, code.ptx)
    for schedule in "earliest", "latest", 1:
        code.gpu.set(schedule=schedule)
        np.testing.assert_array_equal(code.run(code.ptx), code.call.expected)


def drop(pattern):
    return lambda ptx: re.sub(rf"(?m)^.*({pattern}).*$", "", ptx)


def swap(old, new):
    return lambda ptx: re.sub(old, new, ptx)


def flip(pattern, index, mask, bits=32):
    """Flips bits in one operand of each instruction that matches."""

    def edit(found):
        operands = re.findall(r"\{.*?\}|[^,{\s][^,]*", found[2])
        register = re.search(r"%\w+", operands[index])[0]
        operands[index] = operands[index].replace(register, "%flipped")
        before = f".reg .b{bits} %flipped; xor.b{bits} %flipped, {register}, {mask};"
        return f"{{ {before} {found[1]} {', '.join(operands)}; }}"

    return lambda ptx: re.sub(rf"(?m)^(.*{pattern}\S*) (.*);$", edit, ptx)


def in_instruction(mask):
    return flip("tcgen05.mma", 3, mask)


def in_b(mask):
    return flip("tcgen05.mma", 2, mask, 64)


WRONG = None  # nothing is reported, and the result differs

# A case, an edit of its PTX, and the report that must follow.
MISTAKES = {
    "a's type": ("e5m2-e4m3", in_instruction(1 << 7), WRONG),
    "both types": ("f16", in_instruction(1 << 7 | 1 << 10), WRONG),
    "one of two 16-bit types": ("f16", in_instruction(1 << 10), "do not go together"),
    "a type of another kind": ("tf32", in_instruction(2 << 7), "type that its kind lacks"),
    "fp8's code for e2m1": ("mxfp4", in_instruction(4 << 7), "type that its kind lacks"),
    "d's type": ("f16", in_instruction(1 << 4), WRONG),
    "unsigned bytes": ("i8", in_instruction(1 << 10), WRONG),
    "negation": ("f16", in_instruction(1 << 13), WRONG),
    "a's major axis": ("e4m3-mn-major", in_instruction(1 << 15), "race"),
    "b's major axis": ("n-major", in_instruction(1 << 16), "race"),
    "mn-major nibbles": ("mxfp4", in_instruction(1 << 16), "MN-major"),
    "half of n": ("f16", in_instruction(24 << 17), WRONG),
    "d's columns": ("tf32", flip("tcgen05.mma", 0, 64), "outside an allocation of tensor memory"),
    "m of 64": ("f16", in_instruction(12 << 24), WRONG),
    "m of 32": ("f16", in_instruction(10 << 24), "64 or 128 rows"),
    "a reserved bit": ("f16", in_instruction(1 << 23), "sets a reserved bit"),
    "a's scale id": ("mxfp8", in_instruction(1 << 29), WRONG),
    "b's scale id": ("mxfp4", in_instruction(2 << 4), WRONG),
    "an odd scale id": ("mxfp4", in_instruction(1 << 4), "scale ID"),
    "the scales' type": ("nvfp4", in_instruction(1 << 23), WRONG),
    "the scales' block": ("mxfp4", swap(r"mxf4\.block_scale\.block32", "mxf4nvf4.block_scale.block16"), "scale ID"),
    "the scales' place": ("mxfp8-cp", swap(r"(\[ %r\d+ \+ 0 \]), (\[ %r\d+ \+ 0 \])", r"\2, \1"), WRONG),
    "scales in two quarters": ("mxfp8-cp", swap("warpx4.32x128b", "warpx2::02_13.64x128b"), "differ|unwritten|race"),
    "wgmma's descriptor": ("f16", in_b(1 << 46), "lacks the constant 1"),
    "a descriptor's reserved bit": ("f16", in_b(1 << 53), "sets a reserved bit"),
    "a narrower swizzle": ("f16", in_b(6 << 61), WRONG),
    "wgmma's code for a swizzle": ("f16", in_b(3 << 61), "swizzle 1"),
    "no such swizzle": ("f16", in_b(1 << 61), "does not exist"),
    "the stride": ("f16", in_b(96 << 32), WRONG),
    "the leading offset": ("n-major", in_b(512 << 16), WRONG),
    "a's columns": ("a-in-tmem", swap(r"\+ 8 \], %rd", "+ 4 ], %rd"), WRONG),
    "a load's shape": ("ld-16x256b", swap(r"16x256b\.x4", "16x128b.x8"), WRONG),
    "a store's shape": ("st-16x64b", swap(r"16x64b\.x16", "16x128b.x8"), WRONG),
    "the other band": ("m64", flip("tcgen05.ld", 1, 16 << 16), "unwritten tensor memory"),
    "another warp's lanes": ("f16", flip("tcgen05.ld", 1, 32 << 16), "this warp reaches lanes"),
    "a's byte on sm_120": ("sm120-mxfp8", swap(r"\{ 0, 0 \},", "{ 1, 0 },"), WRONG),
    "b's byte on sm_120": ("sm120-mxfp4", swap(r"\{ 0, 0 \};", "{ 2, 0 };"), WRONG),
    "one block's commit": ("pair", swap(r"(commit.*)\.multicast::cluster(.*\]), %rs\d+", r"\1\2"), "deadlock"),
    "each block's own barrier": ("pair-tma", swap("-16777232", "-16"), "no mbarrier"),
    "no wait for stores": ("f16", drop("wait::st"), "no tcgen05.wait::st"),
    "no wait for loads": ("a-in-tmem", drop("wait::ld"), "no tcgen05.wait::ld"),
    "no commit": ("tma", drop("tcgen05.commit"), "deadlock"),
    "an arrival for a commit": (
        "roles",
        swap(r"tcgen05\.commit\S*", "mbarrier.arrive.shared.b64 _,"),
        "race: a write of shared address .* may still be in flight",
    ),
    "no wait for a product": ("swizzle-32", swap(r"mbarrier.try_wait\S* (\w+),.*", r"setp.eq.u32 \1, 0, 0;"), "race"),
    "no wait for a copy": ("cp-128x256b", swap(r"mbarrier.try_wait\S* (\w+),.*", r"setp.eq.u32 \1, 0, 0;"), "race"),
    "no proxy fence for a product": ("swizzle-32", drop("fence.proxy.async"), "missing proxy fence"),
    "no proxy fence for a copy": ("cp-128x256b", drop("fence.proxy.async"), "missing proxy fence"),
    "no cluster barrier": ("pair", drop("barrier.cluster"), "race|exited|no mbarrier"),
    "no dealloc": ("f16", drop("tcgen05.dealloc"), "still allocated"),
}


@pytest.mark.parametrize("name", MISTAKES)
def test_a_planted_mistake_is_caught(generated, name):
    case, edit, report = MISTAKES[name]
    code = generated(case)
    edited = edit(code.ptx)
    assert edited != code.ptx
    if report is WRONG:
        assert not np.array_equal(code.run(edited), code.call.expected)
        return
    with pytest.raises(code.gpu.Fault, match=report):
        code.run(edited)


def test_two_negations_cancel(generated):
    code = generated("f16")
    np.testing.assert_array_equal(code.run(in_instruction(3 << 13)(code.ptx)), code.call.expected)


@pytest.mark.parametrize("name", ["f16", "a-in-tmem", "roles", "nvfp4"])
def test_both_fences_are_needed_and_suffice(generated, name):
    code = generated(name)
    code.gpu.set(allow="")
    before = swap(r"tcgen05\.wait::.*", r"\g<0>\ntcgen05.fence::before_thread_sync;")
    after = swap(r"(bar|barrier)\.sync.*|@!complete bra.*", r"\g<0>\ntcgen05.fence::after_thread_sync;")
    np.testing.assert_array_equal(code.run(before(after(code.ptx))), code.call.expected)
    for edit, missing in (before, "after"), (after, "before"):
        with pytest.raises(code.gpu.Fault, match=f"no tcgen05.fence::{missing}_thread_sync"):
            code.run(edit(code.ptx))
