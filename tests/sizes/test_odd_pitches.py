"""An input whose rows start anywhere is copied to aligned scratch, where the forecast says that this pays."""

import numpy as np
import pytest

PRODUCT = """
kernel k(a: f16[M, K], b: f16[N, K], out y: f16[M, N]) {
    grid m in 0..M by 64, n in 0..N by 128 {
        var acc = zeros([64, 128], f32);
        for k in 0..K by 64 { acc += a[m +: 64, k +: 64] @ b[n +: 128, k +: 64].T; }
        y[m +: 64, n +: 128] = f16(acc);
    }
}
"""
SUM = """
kernel k(x: f16[M, N], out y: f32[M]) {
    grid m in 0..M {
        var total = zeros([256], f32);
        for n in 0..N by 256 { total += f32(x[m, n +: 256]); }
        y[m] = sum(total);
    }
}
"""
COPIES = "first copies it to scratch"


def integers(*shape):
    return np.random.default_rng(sum(shape)).integers(-2, 3, shape).astype("f2")


@pytest.fixture
def explained(tilec):
    def call(source, *words):
        (tilec.folder / "k.tile").write_text(source)
        return " ".join(tilec("k.tile", "--explain", *words, env={"TILEC_PTXAS": ""}).stdout.split())

    return call


@pytest.mark.parametrize("depth, copies", [(4095, 2), (4094, 2), (4096, 0)])
def test_a_large_product_reaches_tma_at_any_pitch(explained, depth, copies):
    text = explained(PRODUCT, "M=4096", "N=4096", f"K={depth}")
    assert text.count(COPIES) == copies and text.count("to shared memory by TMA") == 2


@pytest.mark.parametrize(
    "source, sizes",
    [
        (SUM, "M=4096 N=4095"),
        (PRODUCT, "M=8 N=8 K=7"),
        (PRODUCT, "M=262144 N=262144 K=4095"),
        (PRODUCT.replace("var acc", "atomic_add(y[0, 0], f16(0), order = acquire); var acc"), "M=512 N=512 K=4095"),
    ],
    ids=["read once", "tiny", "too much scratch", "acquires"],
)
def test_other_inputs_are_read_in_place(explained, source, sizes):
    assert COPIES not in explained(source, *sizes.split())


@pytest.mark.parametrize("order", ["C", "F"])
def test_copies_keep_the_result(run, order):
    a, b = integers(71, 389).copy(order), integers(141, 389)
    assert np.array_equal(run(PRODUCT, a=a, b=b), a @ b.T)


def test_a_view_of_a_copied_batch_keeps_its_edges(run, explained):
    source = PRODUCT.replace("a: f16[M, K]", "whole: f16[2, M, K]")
    source = source.replace("        var acc", "        let a = &whole[1, :, 8..K - 3];\n        var acc")
    assert explained(source, "M=71", "N=141", "K=389").count(COPIES) == 2
    arguments = {"whole": integers(2, 71, 389), "b": integers(141, 389)}
    assert np.array_equal(run(source, **arguments), run(source, device="cpu", **arguments))


@pytest.mark.parametrize("n, k, scratch", [(136, 392, 0), (141, 392, 0), (141, 389, 2), (136, 389, 2)])
def test_one_file_serves_every_pitch(run, described, tilec, n, k, scratch):
    """Without its general variant, the file has only fast paths to take."""
    variants = described(PRODUCT)
    text = (tilec.folder / "k.ptx").read_text()
    general = next(each for each in variants if "contiguous" not in each)
    kept = [line for line in text.replace(f"//   variant\n{general}", "").split("\n") if "// checksum" not in line]
    (tilec.folder / "k.ptx").write_text("\n".join(kept))
    assert any(
        each.count("scratch $") == scratch and "shape y [M, N] contiguous 1 bounded" in each for each in variants
    )
    a, b = integers(71, k), integers(n, k)
    assert np.array_equal(run("k.ptx", a=a, b=b), a @ b.T)


def test_rows_that_start_within_cache_lines_are_shared_by_multicast(explained, described):
    source = PRODUCT.replace("64, n", "128, n").replace("[64, ", "[128, ").replace("m +: 64", "m +: 128")
    assert any("forecast" in each and "cluster_size 2" in each for each in described(source))
    assert "in clusters of 2" in explained(source, "M=1000", "N=2000", "K=1000")
    assert "in clusters" not in explained(source, "M=1024", "N=2048", "K=1024")


def test_points_stay_single_where_pairs_would_take_another_wave(explained):
    source = PRODUCT.replace("64, n", "128, n").replace("[64, ", "[128, ").replace("m +: 64", "m +: 128")
    assert "in clusters of 2" in explained(source, "--no-alternatives", "M=1280", "N=1536", "K=1040")
    assert "in clusters" not in explained(source, "--no-alternatives", "M=1408", "N=1536", "K=1040")


def test_points_share_loads_along_the_axis_that_has_some_alike(explained):
    source = """
    kernel k(q: f16[H, M, 72], x: f16[H, N, 72], out y: f32[H, M]) {
        grid h in 0..H, m in 0..M by 128 {
            var top = zeros([128], f32);
            let query = q[h, m +: 128, :];
            for n in 0..N by 128 { top = maximum(top, max(query @ x[h, n +: 128, :].T, axis = 1)); }
            y[h, m +: 128] = top;
        }
    }"""
    assert "in clusters of 2" in explained(source, "H=8", "M=4096", "N=4096")
    assert "in clusters" not in explained(source, "H=8", "M=128", "N=4096")


@pytest.mark.parametrize("n", [4095, 4094, 4092])
def test_an_unaligned_result_is_stored_along_its_rows(explained, n):
    assert "changes threads through shared memory" in explained(PRODUCT, "M=4096", f"N={n}", "K=4096")


@pytest.mark.parametrize(
    "prelude",
    [
        "static for j in 0..64 { let s = scratch([1], f16, fill = 0); grid i in 0..1 { y[0, 0] = s[0]; } }",
        "static for j in 0..255 { grid i in 0..1 { y[0, 0] = 0; } }",
    ],
    ids=["scratch", "grids"],
)
def test_a_copy_does_not_take_a_kernel_past_a_limit(run, prelude):
    source = PRODUCT.replace("    grid m", f"    {prelude}\n    grid m")
    a = np.ones((9, 2047), "f2")
    assert set(run(source, a=a, b=a).flat) == {2047}
