"""From a matmul's source to its result, in a process that has compiled before, with nothing cached on disk.

The driver reads its own cache's settings only as it starts, so the rounds run in a new process. Triton also builds a
launcher with the C compiler for each signature. "Triton" finds that one cached, and "Triton + cc" does not.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from host_times import summarize

MOST_ROUNDS = 3
SIDE = 1024


def time_rounds(folder, rounds, quick):
    import torch
    from harness import compare
    from support.project import BUILD, EXAMPLES

    sys.path.insert(0, str(BUILD / "python"))
    import tilec

    source = (EXAMPLES / "matmul.tile").read_text(encoding="utf-8")

    def ours(turn):
        name = f"matmul{turn}"  # which no cache has seen
        return lambda a, b, c: tilec.loads(source.replace("matmul", name))[name](a, b, c=c)

    def theirs(keeps_launcher):
        import triton_peers

        triton_peers.matmul_kernel.device_caches.clear()
        for entry in (folder / "triton").glob("*"):
            if not keeps_launcher or any(entry.glob("*.cubin")):
                shutil.rmtree(entry)
        return triton_peers.matmul

    contenders = {"tilec": ours}
    if not quick:
        contenders |= {"Triton": lambda _: theirs(True), "Triton + cc": lambda _: theirs(False)}
    a, b, c = torch.randn(3, SIDE, SIDE, dtype=torch.bfloat16, device="cuda")
    times = {name: [] for name in contenders}
    for turn in range(1 + rounds):
        for name, prepare in contenders.items():
            run = prepare(turn)
            c.fill_(torch.nan)
            torch.cuda.synchronize()
            start = time.perf_counter()
            run(a, b, c)
            torch.cuda.synchronize()
            times[name] += [1e6 * (time.perf_counter() - start)] if turn else []
            compare(c, a.double() @ b.double().T, 2**-7)
    return times


def measure(case, quick, extras, rounds):
    with tempfile.TemporaryDirectory() as folder:
        caches = {
            "CUDA_CACHE_DISABLE": "1",
            "TILEC_CACHE_DIR": f"{folder}/tilec",
            "TRITON_CACHE_DIR": f"{folder}/triton",
        }
        command = [sys.executable, __file__, json.dumps([folder, min(rounds, MOST_ROUNDS), quick])]
        done = subprocess.run(command, env=os.environ | caches, stdout=subprocess.PIPE, timeout=100, check=True)
    return summarize(json.loads(done.stdout))


SUITES = {"compile": {"matmul": lambda: None}}

if __name__ == "__main__":
    sys.path.append(str(Path(__file__).resolve().parent.parent))
    folder, rounds, quick = json.loads(sys.argv[1])
    print(json.dumps(time_rounds(Path(folder), rounds, quick)))
