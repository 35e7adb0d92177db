"""`python -m tilec.cutile script.py`: runs a script whose cuTile kernels then go through tilec."""

import argparse
import functools
import os
import runpy
import sys

from . import install


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m tilec.cutile",
        usage="%(prog)s [FLAG...] SCRIPT [ARGUMENT...]",
        description="Runs a Python script, with its cuTile kernels compiled by tilec.",
        epilog="Any other flag is the compiler's, written as one word: --debug, --stages=3.",
        allow_abbrev=False,
    )
    parser.add_argument("--device", choices=["sim"], help="run launches on CPU tensors on the simulator")
    parser.add_argument("--explain", action="store_true", help="tell what becomes of each line of each kernel")
    parser.add_argument("script", metavar="SCRIPT")
    parser.add_argument("arguments", metavar="ARGUMENT", nargs=argparse.REMAINDER)
    given, flags = parser.parse_known_args()
    if not os.path.exists(given.script):
        parser.error(f"there is no script '{given.script}'")

    explain = functools.partial(print, file=sys.stderr) if given.explain else None
    install(*flags, device=given.device, explain=explain)
    sys.argv = [given.script, *given.arguments]
    sys.path[0] = os.path.dirname(os.path.realpath(given.script))
    runpy.run_path(given.script, run_name="__main__")


if __name__ == "__main__":
    main()
