"""What is refused before any code is made."""

import textwrap
from pathlib import Path

import numpy as np
import pytest


@pytest.fixture
def torch(fake_torch, recorded):
    return fake_torch(recorded)


def test_load_reports_diagnostics(package, path, tmp_path):
    with pytest.raises(package.CompileError, match="absent.tile"):
        package.load(tmp_path / "absent.tile")
    (tmp_path / "é.tile").write_text("kernel k(x: f32[N]) {\n  let = 1;\n}\n")
    with pytest.raises(package.Error, match=r"(?s)é.tile:2:7: error: .*let = 1;.*\^"):
        package.load(tmp_path / "é.tile")
    with pytest.raises(TypeError, match="a flag is a string"):
        package.load(path, 128)


def test_lists_kernels(package, path):
    kernels = package.load(path)
    assert dir(kernels) == ["axpy", "bounds", "bump", "count"]
    assert kernels.axpy is kernels["axpy"]
    with pytest.raises(AttributeError, match="no kernel 'axpi'; it has axpy, bounds"):
        _ = kernels.axpi


@pytest.mark.parametrize(
    ("flags", "options", "message"),
    [(["--stage=3"], {}, "unknown flag"), ([], {"arch": "sm_1"}, "sm_90a"), ([], {"BOGUS": 1}, "BOGUS")],
)
def test_refuses_flags_and_knobs(package, path, torch, flags, options, message):
    with pytest.raises(package.CompileError, match=message):
        package.load(path, *flags, **options).count(1, N=1)


def test_warns_through_warnings(package, tmp_path, torch):
    source = (
        'kernel k(x: f32[N], out y: f32[1]) { assert(N > 9, "short"); grid i in 0..1 { y[0] = max(x[0 +: 4], 0); } }'
    )
    (tmp_path / "k.tile").write_text(source)
    with pytest.warns(package.CompileWarning, match=r"k.tile:1:\d+: warning"), pytest.raises(package.LaunchError):
        package.load(tmp_path / "k.tile").k(torch.put(np.zeros(4, np.float32)))


def test_refuses_calls_of_the_wrong_form(package, path, torch):
    axpy, x = package.load(path).axpy, torch.put(np.zeros(4, np.float32))
    for arguments, named, message in [
        ((x, x), {}, "missing the argument 'alpha'"),
        ((x, None, 1), {}, "missing the argument 'y'"),
        ((x, x, 1, x), {}, r"takes 3 positional arguments \(x, y, alpha\), but got 4"),
        ((x, x, 1), {"y": x}, "two values for 'y'"),
        ((x, x, 1), {"w": x}, "no parameter, extent or knob 'w'; it has x, z, y, alpha, N, B, T"),
        ((x, x, 1), {"B": x}, "the knob B takes"),
        ((x, [0], 1), {}, "argument 2 must be a tensor or a number, not list"),
    ]:
        with pytest.raises(TypeError, match=message):
            axpy(*arguments, **named)


def test_refuses_wrong_arguments(package, path, torch, recorded, compilations):
    kernels, zeros = package.load(path), np.zeros(4, np.float32)
    x = torch.put(zeros)
    for y, message in [
        (torch.put(zeros[:3]), "axis 0 must be N = 4"),
        (torch.put(zeros.astype(np.float64)), "holds f64"),
        (torch.put(zeros.astype(np.complex64)), "holds torch.complex64"),
        (torch.put(zeros.reshape([1] * 8 + [4])), "rank 9"),
        (torch.put(zeros, device=-1), "argument 2 is on the CPU, but an earlier one is on GPU 0"),
        (zeros, "argument 2 is on the CPU"),
        (torch.put(zeros, device=1), "argument 2 is on GPU 1, but an earlier one is on GPU 0"),
        (recorded.array(zeros.astype(">f4")), "holds '>f4'"),
        (recorded.array(zeros, strides=(6,)), "strides of"),
        (recorded.array(zeros, mask=x), "masked"),
        (np.ma.masked_equal(zeros, 0), "masked"),
        (1.0, "must be a tensor"),
    ]:
        with pytest.raises(package.LaunchError, match=message):
            kernels.axpy(x, y, 1)
    for start, named, message in [
        (0, {}, "'N' is unbound"),
        (-1, {"N": 1}, "cannot hold -1"),
        (2**64, {"N": 1}, "64 bits"),
        (0, {"N": 100}, r"kernels.tile:\d+:\d+ failed: too long"),
    ]:
        with pytest.raises(package.LaunchError, match=message):
            kernels.count(start, **named)
    with pytest.raises(package.LaunchError, match="read-only"):
        kernels.bump(recorded.array(zeros, data=(64, True)))
    assert not compilations


def test_reports_a_missing_driver(package, path, torch, monkeypatch, tmp_path):
    monkeypatch.setenv("TILEC_CUDA_DRIVER", str(tmp_path / "absent.so"))
    with pytest.raises(package.LaunchError, match="cannot open the CUDA driver"):
        package.load(path).count(0, N=1)


def place_of(text):
    """Where the one line of this file with that text has it."""
    lines = Path(__file__).read_text().splitlines()
    (place,) = (
        f"{i}:{line.index(text) + 1}" for i, line in enumerate(lines, 1) if text in line and "place_of" not in line
    )
    return rf"test_errors.py:{place}: error"


FAR_AWAY = """\
    kernel k(out y: f32[1]) {
        let = 2;
    }
"""


def test_places_a_string_in_its_python_file(package):
    with pytest.raises(package.CompileError, match=place_of("= 2;")):
        package.loads(textwrap.dedent(FAR_AWAY))
    with pytest.raises(package.CompileError, match=place_of("nowhere;")):
        package.loads("kernel k(out y: f32[1]) { grid i in 0..1 { y[i] = nowhere; } }").k(y=np.zeros(1, np.float32))
    with pytest.raises(package.CompileError, match=r"<string>:3:1: error"):
        package.loads("\n" * 2 + "computed".upper())
    with pytest.raises(TypeError, match="load takes a path"):
        package.loads(Path("k.tile"))
