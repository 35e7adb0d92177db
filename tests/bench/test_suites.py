"""The benchmark's own kernels at small sizes, with no GPU. Nothing here is timed."""

import importlib
import shutil
from pathlib import Path

import pytest

torch = pytest.importorskip("torch", reason="needs PyTorch")

HERE = Path(__file__).resolve().parent
SMALL = {
    "respelled": {"matmul": {"shape": (130, 72, 136)}, "attention": {"shape": (1, 1, 136, 128)}},
    "fused": {
        "swiglu": {"m": 130, "n": 136, "k": 72},
        "c += a @ b": {"m": 130, "n": 72, "k": 136},
        "alibi": {"shape": (1, 2, 200, 128)},
        "bias": {"shape": (1, 2, 136, 128)},
    },
    "workloads": {
        "paged_decode": {"batch": 1, "length": 144, "splits": 2},
        "mla_decode": {"batch": 1, "heads": 64, "length": 128},
        "mamba2": {"batch": 1, "length": 136, "heads": 2, "groups": 1},
        "w4a16": {"n": 136, "k": 256},
        "gemm": {"m": 130, "n": 72, "k": 136},
        "conv3x3": {"batch": 1, "side": 9, "channels": 72},
        "softmax": {"m": 2, "n": 9000},
        "rope": {"tokens": 3},
        "cross_entropy": {"m": 2, "n": 9000},
        "layernorm_bwd": {"m": 9, "parts": 2},
        "expert_gemm": {"tokens": 32, "experts": 2, "n": 136, "k": 72},
    },
}


class OnTheCpu(torch.overrides.TorchFunctionMode):
    def __torch_function__(self, function, types, positional=(), named=None):
        named = dict(named or {})
        return function(*positional, **named | ({"device": "cpu"} if named.get("device") == "cuda" else {}))


@pytest.fixture
def bench(monkeypatch):
    """Imports a module of the benchmark."""
    monkeypatch.setenv("TILEC_CACHE_DIR", "")
    monkeypatch.syspath_prepend(HERE.parent)
    monkeypatch.syspath_prepend(HERE)
    monkeypatch.setattr("harness.wait_for_gpu", lambda: None)
    with OnTheCpu():
        yield importlib.import_module


def check(harness, case, extra=""):
    inputs = case.inputs()
    outputs = harness.several(case.output(*inputs))
    harness.check(case, harness.tilec_contender(case, extra), inputs, outputs, case.reference(*inputs))


def test_the_untuned_cases_give_their_references(bench):
    untuned = bench("untuned")
    assert len(untuned.SUITES["untuned"]) == 24
    for case in untuned.matmul(9, 72, 136), untuned.attend(1, 2, 40, 77, 72, False), untuned.softmax(3, 197):
        check(bench("harness"), case)


def test_drawn_shapes_are_many_and_ragged(bench):
    shapes = [make.args for make in bench("drawn").SUITES["drawn"].values()]
    assert len(shapes) == 64 and sum(shape[0] % 16 > 0 for shape in shapes) > 32


def test_the_invariant_cases_give_their_references(bench):
    suite = bench("invariant")
    for case in (
        suite.matmul(9, 72, 136),
        suite.attend(1, 2, 40, 40, 64, True),
        suite.softmax(3, 77),
        suite.rmsnorm(3, 77),
    ):
        check(bench("harness"), case)


def test_the_estimate_suite_predicts_a_case(bench):
    case = bench("untuned").matmul(9, 72, 136)
    assert 1 < bench("estimate").predicted_us(case) < 10


@pytest.mark.parametrize("suite, start", [(suite, start) for suite in SMALL for start in SMALL[suite]])
def test_a_kernel_gives_its_reference_on_the_interpreter(bench, suite, start):
    cases = [make for name, make in bench(suite).SUITES[suite].items() if name.startswith(start)]
    assert cases
    for make in cases:
        check(bench("harness"), make(**SMALL[suite][start]))


def test_the_cutile_kernels_give_their_references(bench):
    pytest.importorskip("cuda.tile", reason="needs cuda-tile")
    cutile = bench("cutile")
    for case in [
        cutile.matmul((32, 16, 16), (300, 40, 24)),
        cutile.matmul((32, 16, 16), (70, 40, 24), torch.float32, blocks=2),
        cutile.batched_matmul((32, 16, 16), (2, 40, 24, 40)),
        cutile.linear_gelu((32, 16, 16), (40, 24, 40)),
        cutile.fused_moe((16, 16, 16), (40, 24, 40), experts=3),
        cutile.attend((32, 16), (1, 2, 72, 32), causal=False),
        cutile.attend((32, 16), (2, 2, 72, 32), causal=True, group=2),
        cutile.decode((16,), (2, 2, 48, 32)),
        cutile.mla_decode((16, 16), (2, 32, 48), d=64, rotary=16),
        cutile.rms_norm((2, 128), (5, 100)),
        cutile.layer_norm((32,), (3, 100)),
        cutile.softmax((128,), 2, (5, 100)),
        cutile.embedding((4, 32), (9, 40), words=7),
        cutile.silu_and_mul((32,), (3, 40)),
    ]:
        check(bench("harness"), case)


def test_the_compressed_weights_give_their_references(bench):
    compressed = bench("compressed")
    for case in compressed.mxfp4_case(3, 72, 160), compressed.sparse_case(9, 72, 144):
        check(bench("harness"), case)


def test_selection_and_counting_give_their_references(bench):
    selection = bench("selection")
    check(bench("harness"), selection.topk_case(64, torch.bfloat16, m=2, n=1500))
    for make in selection.SUITES["histogram"].values():
        check(bench("harness"), make(size=40000))


def test_the_wide_products_are_within_their_tolerances(bench):
    for make in bench("untuned").SUITES["gemm-wide"].values():
        check(bench("harness"), make.func(40, 24, 72, **make.keywords))


def test_a_baseline_has_its_own_compiler_and_examples(bench, build, tmp_path):
    (tmp_path / "build").symlink_to(build)
    (tmp_path / "examples").mkdir()
    theirs = Path(shutil.copy(HERE / "kernels/respelled/matmul.tile", tmp_path / "examples"))
    harness, case = bench("harness"), bench("gemm").gemm(20, 24, 32)
    check(harness, case, f"--baseline={tmp_path}")
    libraries = {Path(word).name for word in Path("/proc/self/maps").read_text().split() if "libtilec.s" in word}
    assert libraries == {"libtilec.so", "libtilec.s2"}

    theirs.write_text(theirs.read_text(encoding="utf-8").replace("T(acc)", "T(-acc)"), encoding="utf-8")
    with pytest.raises(ValueError, match="elements are wrong"):
        check(harness, case, f"--baseline={tmp_path}")
    check(harness, case)


def outcome(peer, baseline):
    times = {"tilec": 1, "baseline": baseline, "peer": peer}
    return {"contenders": [{"name": name, "is_peer": name == "peer", "us": us} for name, us in times.items()]}


def test_targets_and_losses_are_reported(bench, capsys):
    summary = bench("summary")
    summary.print_summary("workloads", {"mamba2": outcome(0.5, 1), "rope": outcome(0.7, 1)}, is_whole=True)
    assert "target missed: the mean is under 0.75; rope is under 0.80\n" in capsys.readouterr().out
    assert summary.print_baseline({"one": outcome(1, 0.97), "other": outcome(1, 1)})
    assert not summary.print_baseline({"one": outcome(1, 0.97), "other": outcome(1, 0.98)})


def test_the_slower_of_two_ceilings_counts(bench):
    ceilings = [{"name": name, "is_peer": True, "is_ceiling": True, "us": us} for name, us in [("low", 2), ("high", 3)]]
    rows = bench("summary").json_rows("mla", "case", {"contenders": [{"us": 4}, *ceilings]})
    assert [row["peer"] for row in rows] == ["high", "low"]
