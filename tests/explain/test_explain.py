"""What --explain says is what the compiler emits, and how the flag goes with others."""

import collections
import json
import re

import pytest

COPY = "kernel k(x: f32[N], out y: f32[N]) { grid i in 0..N by 1024 { y[i +: 1024] = x[i +: 1024]; } }\n"
MOVES = (
    r"(?:ld\.global|st\.global|ldmatrix|stmatrix|cp\.async\.c[ag]|cp\.async\.bulk\.tensor|mma|wgmma\.mma_async)\.\S+"
)


@pytest.mark.parametrize(
    "name, arch", [("attention", "sm_80"), ("moe", "sm_90a"), ("transpose", "sm_90a"), ("explicit/matmul", "sm_90a")]
)
def test_the_instructions_are_those_of_the_ptx(tilec, examples, name, arch):
    words = [examples / f"{name}.tile", f"--arch={arch}", "--variant=fast", "--explain", "-o", "k.ptx"]
    text = tilec(*words, env={"TILEC_PTXAS": ""}).stdout
    listed = collections.Counter()
    for finding in re.split(r"\n  (?=\w)", text):
        places = re.search(r"\(in\s+(\d+)\s+places\)", finding)
        for count, opcode in re.findall(rf"(\d+) x ({MOVES})", finding):
            listed[opcode] += int(count) * (int(places[1]) if places else 1)
    emitted = collections.Counter(re.findall(rf"\s({MOVES})", (tilec.folder / "k.ptx").read_text()))
    assert listed and listed == emitted


def test_the_budgets_agree_with_the_statistics(tilec, explain, examples, ptxas):
    source, tools = (examples / "transpose.tile").read_text(), {"TILEC_PTXAS": ptxas}
    text = explain(source, env=tools)
    (entry,) = json.loads(tilec("k.tile", "--stats=json", "--variant=fast", env=tools).stdout)["variants"][0]["entries"]
    assert f"blocks of {entry['warps']} warps" in text
    assert f"registers  {entry['registers']} a thread, of 255; no spills" in text
    assert (
        abs(float(re.search(r"shared +([\d.]+) KiB a block, of 227 KiB", text)[1]) - entry["shared_bytes"] / 1024) < 0.1
    )
    assert re.search(r"relayout   bf16\[64, 64\].*\n(.*\n)+ *from <.*>\n *to   <.*>\n", text)


def test_spills_name_the_largest_tile(explain, ptxas):
    source = """kernel k(x: f32[N], out y: f32[N]) {
        grid i in 0..N by 12288 with warps = 1 {
            let row = x[i +: 12288];
            y[i +: 12288] = row - max(row);
        }
    }"""
    text = explain(source, env={"TILEC_PTXAS": ptxas})
    assert re.search(r"ptxas spills \d+ bytes\n.*the largest tile, f32\[12288\] on line 3, takes 384 a thread", text)
    assert "without ptxas, spills are unknown" in explain(source)


def test_each_variant_comes_in_the_launchers_order(explain):
    source = COPY.replace("kernel k", "kernel k<B = next_pow2(N) in [32, 64]>")
    assert re.findall(r"^== (.*), on sm_90a$", explain(source, variant=None), re.M) == [
        f"k, B = {size}: the {variant} variant" for size in (32, 64) for variant in ("fast", "general")
    ]


def test_the_narrow_product_of_an_edge_is_told_apart(explain, examples):
    text = explain((examples / "matmul.tile").read_text())
    assert re.search(r"at the tensor's edge, only (\d+) columns of .*\n.* x wgmma\S*\.m64n\1k16", text)


def test_roles_and_stages_stand_at_their_lines(explain, examples):
    text = explain((examples / "matmul.tile").read_text(), "--stages=3")
    assert re.search(r"grid m .*\n  launch .*\n  role +the consumer is 8 warps.*\n  role +the producer is one", text)
    assert re.search(r"for k .*\n  stages +3 of 48 KiB for a\[.*\] and b\[.*\], filled by the producer\n", text)


@pytest.mark.parametrize("stage", ["", "=place", "=sync"])
def test_ir_of_any_stage_is_explained(tilec, explain, stage):
    explain(COPY)
    tilec("k.tile", f"--emit-ir{stage}", "-o", "k.tir")
    assert re.search(r"k\.tir:\d+: .* = load .*\n  load ", tilec("k.tir", "--explain", "--report=k.html").stdout)


def test_the_code_is_written_only_with_o_and_is_unchanged(tilec, explain):
    assert ".entry" not in explain(COPY, variant=None)
    explain(COPY, "-o", "k.ptx", "--report=k.html", variant=None)
    assert (tilec.folder / "k.ptx").read_text() == tilec("k.tile").stdout
    assert tilec("k.tile", "--report=k.html").stdout == ""
    assert "only with -o" in tilec("k.tile", "--explain", "--emit-ir", status=2).stderr
    assert "exclude each other" in tilec("k.tile", "--explain", "--stats=json", status=2).stderr


def test_a_warning_comes_once(tilec):
    (tilec.folder / "k.tile").write_text(COPY.replace("1024 {", "1024 with cluster = [2] {"))
    assert tilec("k.tile", "--explain", "--report=k.html").stderr.count("warning:") == 1


def test_control_characters_do_not_reach_the_terminal(tilec):
    (tilec.folder / "\x1b[2Jk.tile").write_text(COPY.replace("x[i +:", "x[i /* \x1b[31m\x07 */ +:"))
    text = tilec("\x1b[2Jk.tile", "--explain").stdout
    assert "?[2Jk.tile:1:" in text and "/* ?[31m? */" in text
    assert not re.search(r"[\x00-\x09\x0b-\x1f]", text)
