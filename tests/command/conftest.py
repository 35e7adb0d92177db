import pytest

SCALE = """
kernel scale<T = f32, B = 16>(x: T[M, N], gain: T, out y: T[M, N]) {
    grid m in 0..M, n in 0..N by B { y[m, n +: B] = x[m, n +: B] * gain; }
}
"""
COPY = """
kernel copy<T = f32>(x: T[M, N], out y: T[M, N]) {
    grid m in 0..M, n in 0..N by 16 { y[m, n +: 16] = x[m, n +: 16]; }
}
"""


@pytest.fixture(autouse=True)
def kernels(tmp_path, monkeypatch):
    """Each test works in a folder that holds scale.tile and copy.tile."""
    (tmp_path / "scale.tile").write_text(SCALE)
    (tmp_path / "copy.tile").write_text(COPY)
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def cpu(tilec):
    """`tilec run` on the interpreter."""
    return lambda *words, **options: tilec("run", "--device=cpu", *words, **options)
