"""What one compilation costs, measured in a process that cannot exhaust the machine."""

import os
import resource
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

from support.project import BUILD

LIMIT_SECONDS = 20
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
    """Compiles both variants for the default target."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "k.tile").write_text(source)
        command = [BUILD / "bin/tilec", "k.tile", "-o", "k.ptx"]
        with subprocess.Popen(command, cwd=folder, stderr=subprocess.PIPE, text=True, preexec_fn=confine) as process:
            messages = process.stderr.read()
            _, status, usage = os.wait4(process.pid, 0)
    seconds = usage.ru_utime + usage.ru_stime
    return Cost(os.waitstatus_to_exitcode(status), seconds, usage.ru_maxrss * 1024 / 1e6, messages)
