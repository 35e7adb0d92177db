"""The `tilec` command of a wheel, and `python -m tilec`."""

import os
import signal
import sys
from pathlib import Path


def main() -> None:
    package = Path(__file__).resolve().parent
    in_wheel, in_build_folder = package / "bin/tilec", package.parent.parent / "bin/tilec"
    command = in_wheel if in_wheel.exists() else in_build_folder
    for ignored_by_python in signal.SIGPIPE, signal.SIGXFSZ:
        signal.signal(ignored_by_python, signal.SIG_DFL)
    os.execv(command, [str(command), *sys.argv[1:]])


if __name__ == "__main__":
    main()
