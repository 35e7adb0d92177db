"""The source tree keeps to its design: includes go one way, and a file's name says which file it is."""

import re
from collections import defaultdict
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]

# Each layer, the layers that it may include, and its folders. A folder may include those before it. Headers that lie
# directly in a layer are its interface: every folder may include them. Sources that lie there may include every folder.
LAYERS = {
    "ir": ([], "support core analysis target text verify read interpret"),
    "frontend": (["ir"], "tile check tileir"),
    "passes": (["ir"], "analysis estimate simplify sizes plan place roles layout schedule allocate sync"),
    "backend-ptx": (["ir"], "describe emit sync arithmetic memory reduce product control"),
    "runtime": ([], "cuda description launch"),
    "src": (
        ["ir", "frontend", "passes", "backend-ptx", "runtime"],
        "simulator support options driver explain tensors command tune selftest python",
    ),
}
SOURCES = sorted(
    path.relative_to(ROOT)
    for layer in LAYERS
    for path in (ROOT / layer).rglob("*")
    if path.suffix in (".c", ".h", ".def", ".re")
)


def may_include(source, header):
    layer, other = source.parts[0], header.parts[0]
    below, folders = LAYERS[layer]
    if source.parts[1] == "simulator":
        return False  # it checks the compiler, so it shares no code with it
    if other != layer:
        return other in below or other == "tilec"
    if len(header.parts) == 2:
        return True
    if len(source.parts) == 2:
        return source.suffix == ".c"
    order = folders.split()
    return order.index(header.parts[1]) <= order.index(source.parts[1])


def test_includes_go_one_way():
    wrong = [
        f"{source} includes {header}"
        for source in SOURCES
        for header in re.findall(r'^#include "(.+/.+)"', (ROOT / source).read_text(), re.M)
        if not may_include(source, Path(header))
    ]
    assert SOURCES and not wrong


@pytest.mark.parametrize(
    "source, header",
    [
        ("ir/core/ir.c", "ir/verify/verify.h"),
        ("passes/place/place.c", "frontend/frontend.h"),
        ("passes/pass.h", "passes/plan/tiling.h"),
        ("src/simulator/warp.c", "ir/core/ir.h"),
    ],
)
def test_an_include_against_the_order_is_noticed(source, header):
    assert not may_include(Path(source), Path(header))


def test_no_two_files_share_a_name_or_differ_by_a_plural():
    owners = defaultdict(set)
    for source in SOURCES:
        owners[source.stem.removesuffix("s")].add(str(source.with_suffix("")))
    assert not [paths for paths in owners.values() if len(paths) > 1]
