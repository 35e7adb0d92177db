#!/usr/bin/env python3
"""Tunes the serving suites' kernels at their shapes, and merges the results into SUITE.tuning. Needs NumPy and a GPU.

Each shape is saved as it ends, with a line that gives its time. The search is narrowed to what can matter there.
"""

import argparse
import math
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

HERE = Path(__file__).resolve().parent
sys.path.append(str(HERE.parent))

from shapes import FP8_SIDES, GROUP, GROUPED, MOE_LAYERS, MOE_TOKENS, SWEEP, W4A16  # noqa: E402
from support.project import BUILD, EXAMPLES  # noqa: E402

# Few rows wait on memory, and many on the Tensor Cores, which want their operands to come from L2.
FOR_FEW_ROWS = "--search=1:stages,1:persistent,1:blocks_per_sm"
FOR_MANY_ROWS = "--search=1:order,1:cluster"


class Arguments:
    """Writes the words of a shape. A tensor comes from a file when its layout or its values matter."""

    def __init__(self, folder, limit):
        self.folder, self.limit, self.files = Path(folder), limit, 0

    def capped(self, *extents):
        return [min(extent, self.limit) for extent in extents]

    def shape(self, **values):
        words = []
        for name, value in values.items():
            if isinstance(value, np.ndarray):
                self.files += 1
                np.save(self.folder / f"{self.files}.npy", value)
            words.append(
                f"{name}={self.files}.npy" if isinstance(value, np.ndarray) else f"{name}={min(value, self.limit)}"
            )
        return f"--shape={','.join(words)}"

    def scales(self, rows, k):
        """With the rows contiguous, as the suites pass them."""
        rows, k = self.capped(rows, k)
        return np.ones((rows, math.ceil(k / GROUP)), np.float16, order="F")

    def ends(self, groups, rows):
        """The groups' popularity is uniformly random, as in the suite, though the draw is another."""
        groups, rows = self.capped(groups, rows)
        random = np.random.default_rng(0)
        popularity = random.random(groups)
        return random.multinomial(rows, popularity / popularity.sum()).cumsum().astype(np.int32)


# Each of these yields the words of a `tilec tune`. The shapes of one share its compiled candidates.


def gemm_sweep(arguments):
    for least, most, words in [
        (1, 16, ["-DBM=16", FOR_FEW_ROWS]),
        (17, 1024, [FOR_MANY_ROWS]),
        (1025, math.inf, ["-DBM=128", "-DSPLITS=1", FOR_MANY_ROWS]),
    ]:
        shapes = [arguments.shape(M=m, N=n, K=k) for m, n, k in SWEEP if least <= m <= most]
        yield ["matmul_split_k.tile", *words, *dict.fromkeys(shapes)]


def fp8(arguments):
    for fast in "false", "true":
        shapes = [arguments.shape(M=n, N=n, K=n) for n in FP8_SIDES]
        yield ["matmul_fp8.tile", "--kernel=matmul_fp8", f"-DFAST={fast}", FOR_MANY_ROWS, *shapes]
    shapes = [arguments.shape(M=n, N=n, K=n, a_scales=arguments.scales(n, n)) for n in FP8_SIDES]
    yield ["matmul_fp8.tile", "--kernel=matmul_fp8_blocks", FOR_MANY_ROWS, *shapes]


def grouped(arguments):
    shapes = [arguments.shape(M=m, N=n, K=k, ends=arguments.ends(groups, m)) for groups, m, n, k in GROUPED]
    yield ["grouped_matmul.tile", "-DBM=128", "--search=2:order,2:cluster,2:persistent", *shapes]


def moe(arguments):
    """Grids 4 and 5 are the products. With a few rows an expert, they do best as many small blocks that come and go."""

    def search(*options):
        return f"--search={','.join(f'{grid}:{option}' for grid in (4, 5) for option in options)}"

    for experts, top, hidden, inner in MOE_LAYERS:
        for tokens in MOE_TOKENS:
            rows = tokens * top / experts
            if rows <= 8:
                fixed = [f"--with={grid}:{option}" for grid in (4, 5) for option in ("persistent=false", "stages=2")]
                words = ["-DCHUNK=4", "-DBM=16", *fixed, search("order")]
            elif rows <= 32:
                words = ["-DCHUNK=4", search("order", "persistent", "stages")]
            else:
                words = ["-DCHUNK=16", "-DBM=128", "-DBK=64", search("order", "persistent", "cluster")]
            knobs = [f"-DE={min(experts, arguments.limit)}", f"-DTOP={top}"]
            yield ["moe.tile", *knobs, *words, arguments.shape(S=tokens, H=hidden, I=inner)]


def w4a16(arguments):
    shapes = [arguments.shape(M=m, N=n, K=k, scales=arguments.scales(n, k)) for m, n, k in W4A16]
    yield ["matmul_w4a16.tile", "-DSPLITS=1", f"{FOR_FEW_ROWS},1:warps", *shapes]


PLANS = {"gemm-sweep": gemm_sweep, "fp8": fp8, "grouped": grouped, "moe": moe, "w4a16": w4a16}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add = parser.add_argument
    add("suites", nargs="*", metavar="SUITE", help=f"any of {', '.join(PLANS)} (default: all)")
    add("-o", "--output", type=Path, default=HERE / "tuning", metavar="FOLDER", help="default: where the suites look")
    add("--limit", type=int, default=sys.maxsize, metavar="N", help="cut every extent down to this, for the simulator")
    add("--also", default="", metavar="WORDS", help="more flags for tilec tune, as in --also='--verbose --jobs=4'")
    options = parser.parse_args()
    if unknown := set(options.suites) - set(PLANS):
        parser.error(f"there is no suite {min(unknown)}")
    options.output.mkdir(parents=True, exist_ok=True)

    failed = False
    for suite in options.suites or PLANS:
        start = time.monotonic()
        with tempfile.TemporaryDirectory() as folder:
            for source, *words in PLANS[suite](Arguments(folder, options.limit)):
                tuning = f"--tuning={options.output.resolve() / suite}.tuning"
                command = [BUILD / "bin/tilec", "tune", EXAMPLES / source, tuning, *words, *options.also.split()]
                failed |= subprocess.run(command, cwd=folder, check=False).returncode != 0
        print(f"{suite} took {time.monotonic() - start:.1f} s", flush=True)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
