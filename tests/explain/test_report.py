"""The page of --report: its data anywhere, and its script where Chromium is installed."""

import json
import os
import re
import shutil
import subprocess
from html.parser import HTMLParser

import pytest

ATTACK = "</script><!--<script><img src=x onerror=alert(1)>&lt;'\u2028/* page.js */"
HOSTILE = f"""// {ATTACK}
kernel constructor(__proto__: f32[N], out innerHTML: f32[N]) {{
    assert(N > 0, "{ATTACK}\\"");
    grid i in 0..N by 1024 {{ innerHTML[i +: 1024] = __proto__[i /*<b>"\\*/ +: 1024]; }}
}}
"""


class Page(HTMLParser):
    """Each element as its tag, its attributes and the text that starts it."""

    def __init__(self, text):
        super().__init__()
        self.elements = []
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.elements.append([tag, dict(attributes), ""])

    def handle_data(self, text):
        if self.elements:
            self.elements[-1][2] += text

    def tags(self):
        return [tag for tag, _, _ in self.elements]

    def data(self):
        (text,) = [text for _, attributes, text in self.elements if attributes.get("id") == "data"]
        return json.loads(text)


@pytest.fixture
def report(tilec):
    def report(*words):
        tilec(*words, "--report=k.html", env={"TILEC_PTXAS": ""})
        return Page((tilec.folder / "k.html").read_text(encoding="utf-8"))

    return report


@pytest.fixture
def hostile(tilec):
    """A path that holds markup, a line end and a byte that is no UTF-8."""
    path = tilec.folder / "<" / os.fsdecode(b'script><img src="x">\n\xff.tile')
    path.parent.mkdir()
    path.write_text(HOSTILE, encoding="utf-8")
    return path


@pytest.fixture
def browse(tilec):
    """The page after its script has run, with these choices in its address."""
    browser = shutil.which("chromium") or shutil.which("google-chrome") or pytest.skip("Chromium is not installed")

    def browse(choices):
        words = ["--headless", "--no-sandbox", "--disable-background-networking", "--dump-dom"]
        words += ["--host-resolver-rules=MAP * ~NOTFOUND"]
        words += [f"--user-data-dir={tilec.folder / 'profile'}", f"{(tilec.folder / 'k.html').as_uri()}#{choices}"]
        done = subprocess.run([browser, *words], capture_output=True, encoding="utf-8", timeout=120, check=True)
        return Page(done.stdout)

    return browse


def test_every_stage_is_linked_to_the_source(tilec, report, examples):
    data = report(examples / "attention.tile").data()
    assert [file["text"] for file in data["files"]] == [
        (examples / name).read_text(encoding="utf-8") for name in ("attention.tile", "lib/online_softmax.tile")
    ]
    products = {f"0:{i}" for i, line in enumerate(data["files"][0]["text"].splitlines(), 1) if " @ " in line}
    listings = data["variants"][0]["listings"]
    assert [listing["name"] for listing in listings[:2] + listings[-2:]] == ["tile IR", "simplify", "sync", "PTX"]
    for listing in listings:
        assert {place for text, place in listing["lines"] if re.search(r"mma(_async)?[ .]", text)} == products

    ir = tilec(examples / "attention.tile", "--variant=fast", "--emit-ir=sync").stdout
    assert [text for text, _ in listings[-2]["lines"]] == [line for line in ir.splitlines() if line.startswith(" ")]


def test_the_stages_are_those_of_the_plan_that_was_kept(report, examples):
    data = report(examples / "matmul.tile", "-DBM=128", "-DBN=256", "-DBK=144", "--variant=fast").data()
    (tiling,) = [listing for listing in data["variants"][0]["listings"] if listing["name"] == "tiling"]
    assert any("launch" in text and "no_staging" in text for text, _ in tiling["lines"])


def test_the_map_covers_the_shared_memory(report, examples):
    for grid in report(examples / "moe.tile", "--variant=fast").data()["variants"][0]["grids"]:
        assert max((r["offset"] + r["bytes"] for r in grid["regions"]), default=0) == grid["sharedBytes"]


def test_the_page_refers_to_nothing_outside_it(report, examples):
    page = report(examples / "vector_add.tile")
    assert not [tag for tag, attributes, _ in page.elements if {"src", "href"} & set(attributes)]
    assert any("default-src 'none'" in attributes.get("content", "") for _, attributes, _ in page.elements)


def test_the_users_text_stays_text(report, examples, hostile):
    page = report(hostile)
    assert page.data()["files"] == [{"path": str(hostile).replace("\udcff", "\ufffd"), "text": HOSTILE}]
    assert page.tags() == report(examples / "vector_add.tile").tags()


def test_a_failure_changes_no_file(tilec, examples):
    for name in "k.html", "k.ptx":
        (tilec.folder / name).write_text("old")
    matmul = shutil.copy(examples / "matmul.tile", tilec.folder)
    tilec(matmul, "--stages=9", "-DBN=256", "--report=k.html", "-o", "k.ptx", status=1)
    tilec(matmul, "--report=absent/k.html", "-o", "k.ptx", status=1)
    tilec(matmul, "--report=k.html", "-o", "k.ptx", env={"TILEC_PTXAS": "false"}, status=1)
    assert tilec(matmul, "--report=k.ptx", "-o", "k.ptx", status=None).returncode in (1, 2)
    assert tilec(matmul, "--report=matmul.tile", status=None).returncode in (1, 2)
    kept = {"k.html": b"old", "k.ptx": b"old", "matmul.tile": (examples / "matmul.tile").read_bytes()}
    assert {path.name: path.read_bytes() for path in tilec.folder.iterdir()} == kept


def test_a_browser_links_the_ptx(report, browse, examples):
    report(examples / "matmul.tile")
    chosen = [
        (a["data-place"], text)
        for _, a, text in browse("view=PTX&place=0:6").elements
        if "chosen" in a.get("class", "")
    ]
    assert {place for place, _ in chosen} == {"0:6"} and len(chosen) > 4


def test_a_browser_draws_layouts(report, browse, examples):
    report(examples / "matmul.tile")
    assert browse("view=Layouts").tags().count("canvas") == 2


def test_a_browser_shows_hostile_text_as_text(report, browse, hostile):
    report(hostile)
    page = browse("place=0:4")
    assert not {"img", "b"} & set(page.tags()) and page.tags().count("script") == 2
    shown = "".join(text for tag, _, text in page.elements if tag != "script")
    assert shown.count(ATTACK) == 2 and '__proto__[i /*<b>"\\*/ +: 1024]: f32[1024]' in shown
