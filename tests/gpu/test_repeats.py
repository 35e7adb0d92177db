"""Each pipelined kernel gives the same bits on every run, which a missing barrier or an early release would spoil.

The shapes are ragged, and give each multiprocessor several points. tests/examples checks the values. With one
stage, each consumer is already waiting when its slot fills, which makes a fault of a channel far more likely to show.
"""

import pytest
from support.project import EXAMPLES, load_kernel
from support.worker import wait_for_gpu

torch = pytest.importorskip("torch", reason="needs PyTorch")
pytestmark = [pytest.mark.gpu, pytest.mark.isolated]

RUNS = 1000
SCALE = 0.1
LENGTHS = [1, 127, 1020, 0, 700] * 4

either_depth = pytest.mark.parametrize("depth", [[], ["--stages=1"]], ids=["usual", "one stage"])


def normal(*shape):
    return torch.randn(shape, dtype=torch.bfloat16, device="cuda")


def integers(values):
    return torch.tensor(values, dtype=torch.int32, device="cuda")


def kernel(name, *words):
    return load_kernel(name, [f"{name}.tile", *words])


def assert_repeats(run):
    """`run` returns a tuple of tensors. Each is spoilt after use, since the next run may get the same memory."""
    first = run()
    wait_for_gpu()
    assert not any(x.isnan().any() for x in first)
    changed = torch.zeros(RUNS, dtype=torch.int64, device="cuda")
    for i in range(1, RUNS):
        for got, want in zip(run(), first, strict=True):
            changed[i] += (got.view(torch.int16) != want.view(torch.int16)).sum()
            got.fill_(torch.nan)
        if i % 20 == 0:
            wait_for_gpu()  # behind a hung kernel, a full queue would block the next launch for good
    wait_for_gpu()
    odd = [(i, count) for i, count in enumerate(changed.tolist()) if count]
    assert not odd, f"{len(odd)} runs differ from the first; some, with their numbers of changed halfwords: {odd[:8]}"


def random_heads(size=128):
    return normal(4, 16, 636, size), normal(4, 8, 700, size), normal(4, 8, 700, size), SCALE


def random_table():
    """The table and the lengths, for a cache of 16 pages a sequence."""
    return torch.randperm(16 * len(LENGTHS), dtype=torch.int32, device="cuda").view(-1, 16), integers(LENGTHS)


@pytest.mark.parametrize(("size", "causal"), [(128, "false"), (128, "true"), (64, "true")])
def test_forward(size, causal):
    attention, arguments = kernel("attention", f"CAUSAL={causal}", "LSE=true"), random_heads(size)
    assert_repeats(lambda: attention(*arguments))


@pytest.mark.parametrize(("size", "causal"), [(128, "false"), (128, "true"), (64, "true")])
def test_explicit(size, causal):
    attention = load_kernel("attention", [str(EXAMPLES / "explicit/attention.tile"), f"CAUSAL={causal}"])
    arguments = random_heads(size)
    assert_repeats(lambda: (attention(*arguments),))


@either_depth
def test_window(depth):
    attention, arguments = kernel("attention_window", *depth), random_heads()
    assert_repeats(lambda: (attention(*arguments, 300, 30.0),))


@either_depth
def test_varlen(depth):
    attention, starts = kernel("attention_varlen", "CAUSAL=true", *depth), integers([0, *LENGTHS]).cumsum(0).int()
    q, k, v = (normal(sum(LENGTHS), heads, 128) for heads in (8, 4, 4))
    assert_repeats(lambda: (attention(q, k, v, starts, starts, max(LENGTHS), SCALE),))


def test_backward():
    """dq is a sum of float atomics, so only dk and dv repeat."""
    backward, arguments = kernel("attention_backward", "CAUSAL=true"), random_heads()
    o, lse = kernel("attention", "CAUSAL=true", "LSE=true")(*arguments)
    do = normal(*o.shape)
    assert_repeats(lambda: backward(*arguments, o, lse, do)[1:])


@either_depth
def test_decode(depth):
    decode, (table, lengths) = kernel("attention_decode", *depth), random_table()
    q, k, v = normal(len(LENGTHS), 32, 128), normal(table.numel(), 64, 8, 128), normal(table.numel(), 64, 8, 128)
    assert_repeats(lambda: (decode(q, k, v, table, lengths, SCALE),))


@either_depth
def test_mla(depth):
    decode, (table, lengths) = kernel("attention_mla", "WAVES=3", *depth), random_table()
    q, cache = normal(len(LENGTHS), 128, 576), normal(table.numel(), 64, 576)
    assert_repeats(lambda: (decode(q, cache, table, lengths, SCALE),))


@pytest.mark.parametrize("words", [[], ["BM=16", "BI=32", "BH=64", "BK=128", "--persistent=false"]], ids=str)
@either_depth
def test_moe(words, depth):
    moe, logits = kernel("moe", "TOP=4", *words, *depth), torch.randn(1500, 16, device="cuda")
    x, gate_up, down = normal(1500, 520), normal(16, 2, 392, 520) / 32, normal(16, 520, 392)
    assert_repeats(lambda: (moe(x, gate_up, down, logits),))


@either_depth
def test_w4a16(depth):
    matmul, packed = kernel("matmul_w4a16", *depth), torch.randint(256, (9000, 2064), dtype=torch.uint8, device="cuda")
    a, scales = normal(13, 4128), normal(33, 9000).T
    assert_repeats(lambda: (matmul(a, packed, scales),))


@either_depth
@pytest.mark.parametrize("words", ["", "BM=16", "--cluster=2,1", "--no-tma", "--arch=sm_80"])
def test_matmul(words, depth):
    matmul, a, b = kernel("matmul", *words.split(), *depth), normal(1900, 520), normal(4104, 520)
    assert_repeats(lambda: (matmul(a, b),))


@either_depth
def test_fp8_blocks(depth):
    matmul = load_kernel("matmul_fp8_blocks", ["matmul_fp8.tile", *depth])
    a, b = (normal(rows, 1040).to(torch.float8_e4m3fn) for rows in (1900, 4104))
    scales = normal(9, 1900).float().T, normal(33, 9).float()
    assert_repeats(lambda: (matmul(a, b, *scales),))


def test_explicit_matmul():
    matmul, a, b = load_kernel("matmul", [str(EXAMPLES / "explicit/matmul.tile")]), normal(1900, 520), normal(4104, 520)
    assert_repeats(lambda: (matmul(a, b),))


@pytest.mark.parametrize(
    ("name", "source"), [("softmax_rows", "softmax.tile"), ("softmax_cluster", "explicit/softmax.tile")]
)
def test_rows_across_a_cluster(name, source):
    softmax, x = load_kernel(name, [str(EXAMPLES / source)]), normal(300, 30000)
    assert_repeats(lambda: (softmax(x),))


@pytest.mark.parametrize("rows", ["ids[m +: 64]", "m +: 64"], ids=["gathered", "by TMA"])
def test_authored_channel_of_one_slot(tmp_path, rows):
    """The last copy crosses a view's edge now and then, so that threads make it in place of TMA."""
    (tmp_path / "k.tile").write_text(f"""
        kernel k(a: bf16[M, K], ids: i32[M], b: bf16[64, K], out c: f32[M, 64]) {{
            grid m in 0..M by 64 {{
                let tiles = channel([64, 64], bf16, [64, 64], bf16) with stages = 1;
                role fetch with warps = 4 {{
                    let some = &b[0..60 + m / 64 % 8, :];
                    for k in 0..K by 64 {{ send(tiles, a[{rows}, k +: 64], some[0 +: 64, k +: 64]); }}
                }}
                role multiply with warps = 4 {{
                    var acc = zeros([64, 64], f32);
                    for k in 0..K by 64 {{
                        let (x, y) = receive(tiles);
                        acc += x @ y.T;
                        release(tiles);
                    }}
                    c[m +: 64, :] = acc;
                }}
            }}
        }}
    """)
    product, ids = load_kernel("k", [str(tmp_path / "k.tile")]), torch.randperm(20000, dtype=torch.int32, device="cuda")
    a, b = normal(20000, 1032), normal(64, 1032)
    assert_repeats(lambda: (product(a, ids, b),))
