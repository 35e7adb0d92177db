"""How long the command takes from the matmul's source to PTX, against ptxas on that PTX. It needs no GPU."""

import os
import statistics
import subprocess
import tempfile
import time

from support.project import BUILD, EXAMPLES, find_cuda_tool

RUNS = 7
TIMEOUT_SECONDS = 60


def run_once(command, folder):
    """Returns the process's wall time in ms and its peak memory in MB, start-up included."""
    start = time.perf_counter()
    process = subprocess.Popen(["timeout", str(TIMEOUT_SECONDS), *command], cwd=folder)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    return 1000 * (time.perf_counter() - start), usage.ru_maxrss * 1024 / 1e6


def report():
    """Prints the figures, and returns whether both commands ran."""
    commands = {
        "tilec": [BUILD / "bin/tilec", EXAMPLES / "matmul.tile", "--variant=fast", "-o", "matmul.ptx"],
        "ptxas": [find_cuda_tool("ptxas") or "ptxas", "-arch=sm_90a", "matmul.ptx", "-o", "matmul.cubin"],
    }
    print("compile-time, of the matmul's fast variant for sm_90a", flush=True)
    try:
        with tempfile.TemporaryDirectory() as folder:
            runs = [[run_once(command, folder) for command in commands.values()] for _ in range(RUNS)]
    except subprocess.CalledProcessError as error:
        print(f"  FAILED: {error.cmd[0]} ended with status {error.returncode}", flush=True)
        return False
    medians = [statistics.median(run[i][0] for run in runs) for i in range(len(commands))]
    for i, name in enumerate(commands):
        ratio = f"{medians[i] / medians[0]:7.3f}x" if i else ""
        print(f"  {name:6}{medians[i]:7.1f} ms {max(run[i][1] for run in runs):6.0f} MB at most{ratio}", flush=True)
    return True
