#!/usr/bin/env python3
"""Draws the README's chart from the JSON of run.py: each suite's range of ratios to its named peer, and their mean."""

import argparse
import json
import statistics
from html import escape
from pathlib import Path

SHOWN = {
    "gemm": "bf16 product, untuned",
    "gemm-sweep": "25 serving shapes, tuned",
    "fp8": "fp8 product",
    "grouped": "Grouped product",
    "moe": "Mixture of experts",
    "attention": "Attention, forward",
    "attention-backward": "Attention, backward",
    "decode": "Paged decoding",
    "rows": "Softmax, norm, loss",
}
LEFT, UNIT, ROW, TOP, MOST = 190, 300, 26, 28, 1.3
STYLE = """
text { font: 13px system-ui, sans-serif; fill: #24292f }
rect { fill: #4c8dd9 }
line { stroke: #24292f }
@media (prefers-color-scheme: dark) { text { fill: #d0d7de } line { stroke: #d0d7de } }
"""


def ratios_by_suite(rows):
    """A case's first row has its named peer."""
    suites = {}
    for row in rows:
        suites.setdefault(row["suite"], (row["peer"], {}))[1].setdefault(row["case"], row["peer_us"] / row["tilec_us"])
    return {suite: (peer, list(cases.values())) for suite, (peer, cases) in suites.items()}


def across(ratio):
    return round(LEFT + UNIT * min(ratio, MOST))


def bar(place, label, peer, ratios):
    y, mean = TOP + ROW * place, statistics.geometric_mean(ratios)
    return (
        f'<text x="{LEFT - 10}" y="{y + 13}" text-anchor="end">{escape(label)}</text>'
        f'<rect x="{LEFT}" y="{y}" width="{across(mean) - LEFT}" height="17"/>'
        f'<line x1="{across(min(ratios))}" x2="{across(max(ratios))}" y1="{y + 8.5}" y2="{y + 8.5}"/>'
        f'<text x="{across(MOST) + 8}" y="{y + 13}">{mean:.2f}× {escape(peer)}</text>'
    )


def chart(rows):
    suites = ratios_by_suite(rows)
    shown = [(label, *suites[suite]) for suite, label in SHOWN.items() if suite in suites]
    height, par = TOP + ROW * len(shown), across(1)
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {across(MOST) + 150} {height}" width="730" role="img">',
        "<title>Speed relative to each peer: the geometric mean, and the range over the cases</title>",
        f"<style>{STYLE}</style>",
        *(bar(place, *entry) for place, entry in enumerate(shown)),
        f'<line x1="{par}" x2="{par}" y1="{TOP - 6}" y2="{height}" stroke-dasharray="3 3"/>',
        f'<text x="{par}" y="{TOP - 12}" text-anchor="middle">as fast as the peer</text>',
        "</svg>",
    ]
    return "\n".join(lines) + "\n"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path, help="from run.py --json")
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="FILE.svg")
    options = parser.parse_args()
    options.output.write_text(chart(json.loads(options.results.read_text(encoding="utf-8"))), encoding="utf-8")


if __name__ == "__main__":
    main()
