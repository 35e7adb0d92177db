"""Installing, refusing, explaining, tuning, and what needs a real stream."""

import ctypes
import os
import subprocess
import sys

import numpy as np
import pytest


def ramp(n=64):
    return np.arange(n, dtype="f4")


def test_uninstalling_restores_the_launcher(ct, hook):
    hook.install()
    assert ct.launch is not ct._cext.launch
    hook.uninstall()
    assert ct.launch is ct._cext.launch and ct.tune._tune._benchmark is ct._cext._benchmark


def test_a_kernel_is_translated_once_for_each_signature(ct, hook, kernels):
    explanations = []
    hook.install(explain=explanations.append)
    for length, factor, tile in (64, 2, 32), (128, 3, 32), (64, 2, 64), (64, 2.5, 64):
        ct.launch(None, (4,), kernels.scale, (ramp(length), ramp(length), factor, tile))
    assert len(explanations) == 3


def test_dataclasses_and_types_as_constants(ct, hook, kernels):
    if not hasattr(ct.compilation.CallingConvention, "cutile_python_v3"):
        pytest.skip("this cuda-tile takes no dataclass")
    y = ramp(4)
    for kind, expected in (ct.int32, [0, 1, 3, 4]), (ct.float16, [0, 1.5, 3, 4.5]):
        ct.launch(None, (1,), kernels.apply, (kernels.Affine(1.5, ramp(4)), y, kind))
        assert list(y) == expected


def test_printing_and_assertions(ct, hook, kernels, capsys):
    ct.launch(None, (2,), kernels.report, (ramp(),))
    assert capsys.readouterr().out == "block 0: [0.0, 1.0]\nblock 1: [2.0, 3.0]\n"
    with pytest.raises(sys.modules["tilec"].Error, match=r"cutile_kernels.py:\d+.*too many blocks"):
        ct.launch(None, (3,), kernels.report, (ramp(),))


@pytest.mark.parametrize("device", [None, "sim"])
def test_a_tile_is_printed_by_axes(ct, hook, kernels, capfd, device):
    hook.install(device=device)
    ct.launch(None, (1,), kernels.show, ())
    ctypes.CDLL(None).fflush(None)
    assert capfd.readouterr().out == f"{np.arange(64).reshape(2, 4, 8).tolist()}\n"


@pytest.mark.parametrize(
    "grid, arguments, error, message",
    [
        ((1,), (ramp(), ramp(), 2), TypeError, "expects 4 arguments but 3"),
        ((1,), [ramp(), ramp(), 2, 64], TypeError, "expects a tuple"),
        ((1,), (ramp(), "y", 2, 64), TypeError, "argument #1: Objects of type 'str'"),
        ((1,), (ramp(), ramp(), 2, ramp()), TypeError, "argument #3: Could not interpret"),
        ((1,), (ramp()[::-1], ramp(), 2, 64), ValueError, "negative stride"),
        ((1,), (ramp().astype("c8"), ramp(), 2, 64), Exception, "argument #0: it holds '<c8'"),
        ((1,), (ramp(), np.broadcast_to(ramp(), 64), 2, 64), Exception, "'y' is written, but its array is read-only"),
        ((1,), (ramp(), ramp(), 2**31, 64), Exception, "'factor'"),
        ([1], (ramp(), ramp(), 2, 64), TypeError, "Grid must be a tuple"),
        ((1, 1, 1, 1), (ramp(), ramp(), 2, 64), ValueError, "at most 3"),
        ((1, -1), (ramp(), ramp(), 2, 64), ValueError, r"Grid\[1\] is negative"),
        ((2**24,), (ramp(), ramp(), 2, 64), ValueError, "24-bit limit"),
    ],
)
def test_a_wrong_launch(ct, hook, kernels, grid, arguments, error, message):
    with pytest.raises(error, match=message):
        ct.launch(None, grid, kernels.scale, arguments)


def test_what_is_unsupported_is_named(ct, hook, kernels):
    with pytest.raises(sys.modules["tilec"].CompileError, match=r"cutile_kernels.py:\d+.*tilec does not support"):
        ct.launch(None, (1,), kernels.six_axes, (np.zeros((2,) * 6, "f4"),))


def test_explaining_runs_nothing(hook, kernels):
    y = ramp(1024)
    assert "ld.global.v4" in hook.explain(kernels.scale, (ramp(1024), y, 2, 1024)) and y[1] == 1


def search(ct, kernels, stream, x, y):
    return ct.tune.exhaustive_search(
        *([64, 48, 1024], stream, lambda tile: (ct.cdiv(len(x), tile),), kernels.scale, lambda tile: (x, y, 2, tile)),
        quiet=True,
        single_run_timeout_sec=60,
    )


def test_the_autotuner_on_the_cpu(ct, hook, kernels):
    x, y = ramp(), ramp()
    result = search(ct, kernels, None, x, y)
    assert {each.config for each in result.successes} == {64, 1024} and result.failures[0][0] == 48
    assert np.array_equal(y, 2 * x)


@pytest.mark.parametrize("flags", [[], ["--device=sim", "--explain", "--stages=2"]])
def test_the_example_runs_unchanged(ct, build, examples, flags):
    path = os.pathsep.join([str(build / "python"), os.environ.get("PYTHONPATH", "")])
    command = [sys.executable, "-m", "tilec.cutile", *flags, examples / "cutile/matmul.py", "--its-own"]
    environment = os.environ | {"PYTHONPATH": path, "TILEC_CACHE_DIR": "", "CUDA_VISIBLE_DEVICES": ""}
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120, check=True)
    assert float(done.stdout.split()[-1]) < 1e-4
    assert ("wgmma" in done.stderr and "stages     2 " in done.stderr) == bool(flags)


@pytest.fixture
def torch():
    return pytest.importorskip("torch", reason="needs PyTorch")


def test_cpu_tensors(ct, hook, kernels, torch):
    x = torch.nn.Parameter(torch.arange(64, dtype=torch.bfloat16))
    y = torch.empty_like(x)
    ct.launch(None, (1,), kernels.scale, (x, y, 2, 64))
    assert torch.equal(y, 2 * x)


@pytest.mark.gpu
def test_the_autotuner_on_the_gpu(ct, hook, kernels, torch):
    x, y = torch.rand(2, 2**24, device="cuda")
    result = search(ct, kernels, torch.cuda.current_stream(), x, y)
    times = {each.config: each.mean_us for each in result.successes}
    assert times.keys() == {64, 1024} and 0 < times[result.best.config] == min(times.values())
    assert torch.equal(y, 2 * x)


@pytest.mark.gpu
def test_the_given_stream_and_graphs(ct, hook, kernels, torch):
    x, y, side = torch.ones(64, device="cuda"), torch.zeros(64, device="cuda"), torch.cuda.Stream()
    with pytest.raises(TypeError, match="Stream is required"):
        ct.launch(None, (1,), kernels.scale, (x, y, 2, 64))
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, stream=side):
        ct.launch(side, (1,), kernels.scale, (x, y, 2, 64))
        ct.launch(side.cuda_stream, (1,), kernels.scale, (y, x, 3, 64))
    assert y[0] == 0
    graph.replay()
    graph.replay()
    assert x[0] == 36 and y[0] == 12
