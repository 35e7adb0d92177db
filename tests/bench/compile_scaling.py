"""How compile time and memory grow with a kernel's size, and what a refusal costs. It needs no GPU."""

import os
import resource
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

from support.large import GROWING, OVERSIZED
from support.project import BUILD

GROWTH = 10
LIMIT_SECONDS = 10
LIMIT_BYTES = 3 << 30


@dataclass
class Cost:
    status: int
    seconds: float  # of the processor, start-up included
    megabytes: float
    messages: str

    def __str__(self):
        return f"{self.seconds:7.2f} s {self.megabytes:5.0f} MB"


def confine():
    resource.setrlimit(resource.RLIMIT_CPU, (LIMIT_SECONDS, LIMIT_SECONDS))
    resource.setrlimit(resource.RLIMIT_AS, (LIMIT_BYTES, LIMIT_BYTES))


def measure(source):
    """Compiles both variants for the default target, in a process that cannot exhaust the machine."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "k.tile").write_text(source)
        command = [BUILD / "bin/tilec", "k.tile", "-o", "k.ptx"]
        with subprocess.Popen(command, cwd=folder, stderr=subprocess.PIPE, text=True, preexec_fn=confine) as process:
            messages = process.stderr.read()
            _, status, usage = os.wait4(process.pid, 0)
    seconds = usage.ru_utime + usage.ru_stime
    return Cost(os.waitstatus_to_exitcode(status), seconds, usage.ru_maxrss * 1024 / 1e6, messages)


def verdict(cost, wanted):
    errors = [line for line in cost.messages.splitlines() if "error" in line]
    return "" if cost.status == wanted else f"  FAILED with status {cost.status} {''.join(errors[:1])}"


def report(cases=None):
    """Prints the figures, and returns whether each kernel was compiled or refused, as it should be."""

    def chosen(table):
        return [(name, row) for name, row in table.items() if not cases or any(text in name for text in cases)]

    failures = []
    print(f"compile-scaling: a kernel of the usual size, one {GROWTH} times as large, and their ratio", flush=True)
    for name, (count, source) in chosen(GROWING):
        usual, large = measure(source(count)), measure(source(GROWTH * count))
        failures.append(verdict(usual, 0) or verdict(large, 0))
        ratio = large.seconds / usual.seconds
        print(f"  {name:18}{count:5}{usual} {GROWTH * count:7}{large} {ratio:6.1f}x{failures[-1]}", flush=True)

    print("compile-scaling: refusals", flush=True)
    for name, (source, _) in chosen(OVERSIZED):
        cost = measure(source)
        failures.append(verdict(cost, 1))
        print(f"  {name:26}{cost}{failures[-1]}", flush=True)
    return not any(failures)
