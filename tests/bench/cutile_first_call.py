"""From a cuTile kernel's source to its result, in a process that has compiled before, with nothing cached on disk.

The driver reads its own cache's settings only as it starts, so the rounds run in a new process.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from host_times import summarize

MOST_ROUNDS = 3


def time_rounds(name, rounds, quick):
    import cutile
    import harness
    import torch
    from support.worker import load

    def fresh_case():
        load.cache_clear()  # so that cuTile parses the source again
        if name == "matmul":
            return cutile.matmul((128, 256, 64), (1024, 1024, 1024), **cutile.EIGHT_WARPS)
        return cutile.attend((64, 128), (1, 4, 1024, 128), causal=True, occupancy=2)

    times = {}
    for turn in range(1 + rounds):
        for which in range(1 if quick else 2):
            case = fresh_case()
            contender, inputs = harness.contenders_of(case, quick, [])[which], case.inputs()
            tensors = harness.with_outputs(case.output, inputs)
            if "tilec._plans" in sys.modules:
                sys.modules["tilec._plans"].load_kernel.cache_clear()
            torch.cuda.synchronize()
            start = time.perf_counter()
            result = contender.run(*tensors)
            torch.cuda.synchronize()
            times.setdefault(contender.name, []).extend([1e6 * (time.perf_counter() - start)] if turn else [])
            harness.compare(result, case.reference(*inputs), case.tolerance, case.by_row)
    return times


def measure(case, quick, extras, rounds):
    with tempfile.TemporaryDirectory() as folder:
        caches = {"CUDA_CACHE_DISABLE": "1", "TILEC_CACHE_DIR": "", "CUDA_TILE_CACHE_DIR": "off"}
        command = [sys.executable, __file__, json.dumps([case, min(rounds, MOST_ROUNDS), quick])]
        environment = os.environ | caches | {"CUDA_TILE_TEMP_DIR": folder}
        done = subprocess.run(command, env=environment, stdout=subprocess.PIPE, timeout=100, check=True)
    return summarize(json.loads(done.stdout))


SUITES = {"cutile-compile": {"matmul": lambda: "matmul", "attention": lambda: "attention"}}

if __name__ == "__main__":
    sys.path.append(str(Path(__file__).resolve().parent.parent))
    print(json.dumps(time_rounds(*json.loads(sys.argv[1]))))
