"""Signals, exit, fork, and what one process leaves to the next."""

import os
import pickle
import shutil
import signal
import subprocess
import sys

import numpy as np
import pytest

COMPILING = """
import os, threading, time, tilec

kernel = tilec.loads('''kernel k(x: f32[N], out y: f32[N]) {
    grid i in 0..N by 64 { var v = x[i +: 64]; static for j in 0..300 { v = v * x[j] + 1.0; } y[i +: 64] = v; }
}''').k
def compile_for_ever():
    while True:
        kernel.report()
threading.Thread(target=compile_for_ever, daemon=True).start()
time.sleep(0.1)
"""

# At exit, a handler that was registered before LLVM's destructors runs after them, and leaves time for a crash.
LINGERING = """
import ctypes
libc = ctypes.CDLL(None)
libc.__cxa_atexit(libc.usleep, ctypes.c_void_p(500_000), None)
"""

COMPILED = """
import sys, tilec, torch

for rows in sys.argv[1:]:
    kernels = tilec.loads('''
        kernel multiples<ROWS = 2>(x: f32[N], out y: f32[ROWS, N]) {
            grid r in 0..ROWS, i in 0..N { y[r, i] = f32(r + 1) * x[i]; }
        }
        kernel times<ROWS = 2>(x: f32[N], out y: f32[N]) { grid i in 0..N { y[i] = ROWS * x[i]; } }
    ''', ROWS=int(rows))
    held = tilec.torch_op(kernels.multiples, "test::multiples", backward=lambda dy: kernels.times(dy[-1]))
    torch.compiler.reset()
    x = torch.ones(1, requires_grad=True)
    y = torch.compile(lambda x: torch.ops.test.multiples(x), fullgraph=True)(x)
    y.backward(torch.ones_like(y))
    print(len(y), int(x.grad), torch._dynamo.utils.counters["aot_autograd"]["autograd_cache_hit"])
"""


def run(script, *words, **variables):
    command = sys.executable, "-c", script, *words
    done = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True, timeout=300, check=False)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize("body", ["", "print(1);"])
def test_a_signal_stops_the_interpreter(package, body, capsys):
    spin = package.loads(
        f"kernel k(inout x: i32[1]) {{ grid i in 0..1 {{ {body} while x[0] == 0 {{ x[0] = 0; }} }} }}"
    ).k
    previous = signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_VIRTUAL, 0.1)
            spin(np.zeros(1, np.int32))
    finally:
        signal.signal(signal.SIGVTALRM, previous)
    spin(np.ones(1, np.int32))


def test_exits_while_a_thread_compiles(package):
    run(LINGERING + COMPILING)


def test_a_child_compiles_after_a_fork_during_a_compilation(package):
    child = "if not os.fork():\n    print('<html' in kernel.report(), flush=True)\n    os._exit(0)\nos.wait()"
    assert run(COMPILING + child) == "True\n"


def test_torch_compile_caches_code_for_each_knob(package, real_torch, tmp_path):
    """No C++ has to be built."""
    settings = {"CACHE_DIR": str(tmp_path / "inductor"), "COMPILE_THREADS": "1", "VEC_ISA_OK": "1"}
    variables = {f"TORCHINDUCTOR_{name}": value for name, value in settings.items()}
    assert run(COMPILED, "2", **variables) == "2 2 0\n"
    assert run(COMPILED, "3", "2", **variables) == "3 3 0\n2 2 1\n"


def test_a_pickle_outlives_its_files(package, tmp_path):
    files = {
        "lib/step.tile": "const STEP = 2;",
        "src/k.tile": 'import "../lib/step.tile";\n'
        "kernel k<A = 1, B = 1 in [1, 7]>(x: f32[N], out y: f32[3]) {"
        " grid i in 0..1 { y[0] = STEP; y[1] = A; y[2] = B; } }",
        "src/k.tuning": "tilec tuning 1\nkernel k<A = 3> on sm_90a for N = 1\n    knobs B = 7\n",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    program = package.load(tmp_path / "src/k.tile", A=3, tuning=tmp_path / "src/k.tuning")
    (tmp_path / "saved").write_bytes(pickle.dumps(program))
    script = "import pickle, sys, numpy; print(pickle.load(open(sys.argv[1], 'rb')).k(numpy.ones(1, 'f4')))"
    assert run(script, tmp_path / "saved") == "[2. 3. 7.]\n"
    (tmp_path / "lib/step.tile").write_text("const STEP = 5;")
    shutil.rmtree(tmp_path / "src")
    assert run(script, tmp_path / "saved") == "[2. 3. 7.]\n"
