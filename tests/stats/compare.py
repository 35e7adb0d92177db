#!/usr/bin/env python3
"""Compares what kernels cost, by `tilec --stats=json`, with a checked-in baseline. The exit status is 1 if any grew."""

import argparse
import json
import os
import shlex
import subprocess
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

Figures = dict[str, dict[str, int]]  # by entry point, and then by name

# These may not grow at all. The others move a little with every release of LLVM and ptxas.
STRICT = ("spill_bytes", "stack_bytes", "shared_bytes")
LOOSE = ("registers", "ptx_instructions", "machine_instructions")
SLACK = 0.1


def figures_of(stats: dict[str, Any], name: str) -> Figures:
    figures = {}
    for index, variant in enumerate(stats["variants"]):
        for grid, entry in enumerate(variant["entries"]):
            label = f"{name} {stats['target']} {variant['kernel']} {variant['variant']}#{index} grid {grid}"
            figures[label] = {key: entry[key] for key in STRICT + LOOSE if entry[key] is not None}
    return figures


def measure(tilec: str, source: Path, name: str, flags: list[str]) -> Figures:
    done = subprocess.run([tilec, source, "--stats=json", *flags], stdout=subprocess.PIPE, check=False)
    if done.returncode:
        sys.exit(f"error: {source} does not compile")
    return figures_of(json.loads(done.stdout), name)


def measure_all(tilec: str, sources: list[Path], targets: list[str], flags: list[str]) -> Figures:
    names = [source.name for source in sources]
    labels = [source.name if names.count(source.name) == 1 else str(source) for source in sources]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        jobs = [
            pool.submit(measure, tilec, source, label, [f"--arch={target}", *flags])
            for source, label in zip(sources, labels, strict=True)
            for target in targets
        ]
    return {label: figures for job in jobs for label, figures in job.result().items()}


def regressions(old: Figures, new: Figures, slack: float) -> Iterator[str]:
    for label in sorted(old.keys() - new.keys()):
        yield f"{label}: is in the baseline, but was not compiled"
    for label, figures in new.items():
        if label not in old:
            yield f"{label}: is not in the baseline"
            continue
        for key, value in figures.items():
            before = old[label].get(key, value)
            if value > before * (1 if key in STRICT else 1 + slack):
                yield f"{label}: {key} grew from {before} to {value}"


def record(baseline: Path, figures: Figures) -> None:
    rows = (f"  {json.dumps(label)}: {json.dumps(row)}" for label, row in sorted(figures.items()))
    baseline.write_text("{\n" + ",\n".join(rows) + "\n}\n")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("baseline", type=Path)
    parser.add_argument("sources", type=Path, nargs="+", metavar="FILE.tile")
    parser.add_argument("--tilec", default="tilec", metavar="PATH")
    parser.add_argument("--arch", action="append", help="may be repeated; sm_90a by default")
    parser.add_argument("--flags", default="", help="more flags for tilec, as in --flags='-D BM=64'")
    parser.add_argument("--slack", type=float, default=SLACK, help="the growth allowed in registers and instructions")
    parser.add_argument("--update", action="store_true", help="record the baseline, and compare nothing")
    options = parser.parse_args()

    try:
        old: Figures = {} if options.update else json.loads(options.baseline.read_text())
        new = measure_all(options.tilec, options.sources, options.arch or ["sm_90a"], shlex.split(options.flags))
        if options.update:
            record(options.baseline, new)
            return 0
    except OSError as problem:
        sys.exit(f"error: {problem}")
    except ValueError as problem:
        sys.exit(f"error: {options.baseline} is damaged: {problem}")

    if any("registers" not in figures for figures in new.values()):
        print("skipped: registers, spills and machine instructions, because there is no ptxas")
    problems = list(regressions(old, new, options.slack))
    print("\n".join(problems) if problems else f"{len(new)} entry points are within the baseline")
    return 1 if problems else 0


if __name__ == "__main__":
    sys.exit(main())
