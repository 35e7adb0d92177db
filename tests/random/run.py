#!/usr/bin/env python3
"""Compares tilec with its interpreter, bit for bit, on random programs. Failures are grouped by their message, and
one of each group is shrunk and printed with the commands that reproduce it.

    TILEC_CUDA_DRIVER=build/lib/libtilec-sim.so tests/random/run.py --seeds 0..500 --arch sm_80

Any other flag, such as --no-tma, goes to the tilec under test."""

import argparse
import os
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parent.parent))

import cooperation  # noqa: E402
from generate import generate  # noqa: E402
from program import Program  # noqa: E402
from rewrites import REWRITES, rewritten  # noqa: E402
from trial import Failure, Trial  # noqa: E402

ROOT = Path(__file__).resolve().parents[2]

Generator = Callable[[int, frozenset[str]], tuple[Program, list[str]]]
WHOLE: frozenset[str] = frozenset()


def attempt(generate: Generator, trial: Trial, seed: int, omitted: frozenset[str] = WHOLE) -> Failure | None:
    with tempfile.TemporaryDirectory(prefix="tilec-random-") as folder:
        return trial.run(generate(seed, omitted)[0], Path(folder))


def shrink(generate: Generator, trial: Trial, seed: int, kind: str, seconds: float) -> frozenset[str]:
    """Leaves out one part after another, outermost first, for as long as the program fails in the same way."""
    deadline = time.monotonic() + seconds
    omitted = WHOLE
    tried: set[str] = set()
    settled = omitted
    while time.monotonic() < deadline:
        program, parts = generate(seed, omitted)
        part = next((part for part in parts if part not in tried), None)
        if part is None:
            if settled == omitted:
                break
            settled, tried = omitted, set()
            continue
        tried.add(part)
        if generate(seed, omitted | {part})[0].source() == program.source():
            continue
        failure = attempt(generate, trial, seed, omitted | {part})
        if failure and failure.kind == kind:
            omitted |= {part}
    return omitted


def report(generate: Generator, trial: Trial, seconds: float, keep: Path | None, group: dict[int, Failure]) -> str:
    seeds = list(group)
    seed = min(seeds, key=lambda seed: len(generate(seed, WHOLE)[0].source()))
    failure = group[seed]
    program = generate(seed, shrink(generate, trial, seed, failure.kind, seconds))[0]
    folder = Path(tempfile.mkdtemp(prefix=f"tilec-seed-{seed}-", dir=keep)).resolve()
    again = trial.run(program, folder)
    shown = again or failure
    return "\n".join(
        [
            f"=== {len(seeds)} failed: {failure.kind}",
            f"seeds {' '.join(map(str, seeds[:12]))}{' ...' * (len(seeds) > 12)}; this is {seed}",
            *([] if again else ["it passed when run again"]),
            "",
            rewritten(program, trial.rewrites).source(),
            *shown.message.splitlines()[:15],
            "",
            f"cd {folder}",
            *shown.commands,
            "",
        ]
    )


def seed_range(text: str) -> range:
    first, _, last = text.partition("..")
    return range(int(first), int(last) if last else int(first) + 1)


def parse_arguments() -> tuple[argparse.Namespace, list[str]]:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter, allow_abbrev=False
    )
    add = parser.add_argument
    add("--seeds", type=seed_range, default=range(100), metavar="A..B", help="half-open, or one seed; 0..100")
    add("--explicit", action="store_true", help="programs of roles, channels, buffers and barriers")
    add("--no-clusters", action="store_true", help="with --explicit, for a target before sm_90")
    add("--kernels", action="store_true", help="only grids in the shape of real kernels")
    add("--rewrite", action="append", default=[], choices=REWRITES, help="respell the program under test; repeatable")
    add("--same-paths", action="store_true", help="the rewrites must also keep its units, copy engines and overlap")
    add("-j", type=int, default=os.cpu_count(), metavar="N", help="programs at a time")
    add("--arch", help="the target; the device's own by default")
    add("--tilec", type=Path, default=ROOT / "build/bin/tilec", metavar="PATH")
    add("--passes", metavar="PASS,...", help="interpret the IR after these passes, in place of using a device")
    add("--assemble", action="store_true", help="also compile both variants ahead of time, through ptxas")
    add("--time-limit", type=float, default=float("inf"), metavar="S", help="start no program after this long")
    add("--timeout", type=float, default=60, metavar="S", help="of one command; 60")
    add("--shrink", type=float, default=30, metavar="S", help="time for shrinking each kind of failure; 30")
    add("--keep", type=Path, metavar="FOLDER", help="where failing programs and their inputs go")
    add("--print", action="store_true", help="only print the programs")
    return parser.parse_known_args()


def attempt_before(deadline: float, generate: Generator, trial: Trial, seed: int) -> tuple[int, Failure | None] | None:
    return (seed, attempt(generate, trial, seed)) if time.monotonic() < deadline else None


def main() -> int:
    options, flags = parse_arguments()
    generator: Generator = partial(generate, kernels=options.kernels)
    if options.explicit:
        generator = partial(cooperation.generate, clusters=not options.no_clusters)
    if options.print:
        for seed in options.seeds:
            print(f"// seed {seed}\n{rewritten(generator(seed, WHOLE)[0], tuple(options.rewrite)).source()}")
        return 0
    if not options.tilec.is_file():
        sys.exit(f"{options.tilec} is missing: build it, or name another with --tilec")
    if os.path.exists(os.environ.get("TILEC_CUDA_DRIVER", "")):
        os.environ["TILEC_CUDA_DRIVER"] = os.path.abspath(os.environ["TILEC_CUDA_DRIVER"])
    if options.keep:
        options.keep.mkdir(parents=True, exist_ok=True)
    flags += [f"--arch={options.arch}"] if options.arch else []
    device = ["--device=cpu", f"--passes={options.passes}"] if options.passes else ["--device=cuda"]
    device += ["--no-guards"] if "TILEC_CUDA_DRIVER" in os.environ and not options.passes else []  # for stray reads
    assemble = (*flags, "-o", "random.ptx") if options.assemble else ()
    same_paths = (*flags, "--variant=fast", "--emit-ir=sync") if options.same_paths else ()
    tilec = options.tilec.resolve()
    trial = Trial(tilec, (*flags, *device), options.timeout, assemble, tuple(options.rewrite), same_paths)

    ran = 0
    groups: dict[str, dict[int, Failure]] = defaultdict(dict)
    with ProcessPoolExecutor(options.j) as pool:
        in_time = partial(attempt_before, time.monotonic() + options.time_limit, generator, trial)
        for seed, failure in filter(None, pool.map(in_time, options.seeds)):
            ran += 1
            if failure:
                groups[failure.kind][seed] = failure
        describe = partial(report, generator, trial, options.shrink, options.keep)
        for text in pool.map(describe, sorted(groups.values(), key=len, reverse=True)):
            print(text, flush=True)
    failed = sum(map(len, groups.values()))
    print(f"{ran - failed} passed, {failed} failed, {len(options.seeds) - ran} not run")
    return 1 if failed or not ran else 0


if __name__ == "__main__":
    sys.exit(main())
