"""docs/internals/internals.md: its excerpts are what the compiler gives today.

Before each stands a comment, `<!-- STAGE: PATTERN -->`, which selects among the lines of the gate and up product. For
PTX, the pattern is `OPCODES in SOURCE LINES`. After a wanted change, write them anew, and see whether the words
around them still hold:

    TILEC_UPDATE=1 python3 -m pytest tests/docs
"""

import collections
import itertools
import json
import os
import re
import textwrap
from pathlib import Path

PAGE = Path(__file__).resolve().parents[2] / "docs/internals/internals.md"
EXCERPT = re.compile(r"(<!-- ([\w -]+): (.*) -->\n```\w*\n)(?s:.*?)(```)")


def indent(text):
    return len(text) - len(text.lstrip())


def stems(lines, source):
    """What to call each value, with {} for a number: nothing that changes when other operations come or go."""
    found = {}
    for text, place in lines:
        operation = re.match(r"\s*(?:%[^=]* = )?(\w*) ?(\S*)", text)
        written = source[int(place[2:]) - 1] if place.startswith("0:") else ""
        for name, kind in re.findall(r"(%\d+): ([^,=)]*)", text):
            is_argument = text.find(f"{name}:") > operation.start(1)
            if operation[1] == "const":
                found[name] = operation[2]
            elif operation[1] == "scratch":
                found[name] = "%" + re.search(r"let (\w+)", written)[1]
            elif is_argument and kind == "i64" and (variable := re.search(r"for (\w+) in", written)):
                found[name] = f"%{variable[1]}"
            elif re.fullmatch(r"\w+ ?", kind) and operation[1] not in ("channel", "acquire", "receive"):
                found[name] = "_"
            else:
                found[name] = "%carried{}" if is_argument else f"%{operation[1]}{{}}"
    return found


def rename(text, stem_of):
    counts, names = collections.Counter(), {}
    for name in dict.fromkeys(re.findall(r"%\d+", text)):
        counts[stem_of[name]] += 1
        names[name] = stem_of[name].format(counts[stem_of[name]])
    return re.sub(r"%\d+", lambda match: names[match[0]], text)


def select(lines, pattern):
    """The matching lines, under the openings of the regions around them."""
    chosen, around = [], []
    for text in lines:
        around = [opening for opening in around if indent(opening[0]) < indent(text)]
        matches = re.search(pattern, text)
        if matches:
            for opening in around:
                chosen += opening[1:]
                del opening[1:]
            chosen.append(text)
        if text.endswith("{"):
            short = re.sub(r"(?:%[^=]* = )?(\w+) .*", r"\1 ... {", text, count=1)
            around.append([text] if matches else [text, short])
    return textwrap.dedent("".join(f"{text}\n" for text in chosen))


def with_layouts(text, lines):
    definitions = dict(line.split(maxsplit=1) for line, _ in lines if line.lstrip().startswith("#"))
    used = list(dict.fromkeys(re.findall(r"#\d+", text)))
    heading = "".join(f"#{i} {definitions[name]}\n" for i, name in enumerate(used))
    return heading + re.sub(r"#\d+", lambda match: f"#{used.index(match[0])}", text)


def opcodes(lines, pattern):
    chosen = [found[0] for text in lines if (found := re.search(rf"\b(?:{pattern})[\w.:]*(?: \d+(?=;))?", text))]
    runs = [(opcode, len(list(run))) for opcode, run in itertools.groupby(chosen)]
    return "".join(f"{f'{count} x' if count > 1 else '':>4} {opcode}\n" for opcode, count in runs)


def test_the_excerpts_are_current(tilec, examples):
    page = tilec(examples / "moe.tile", "--variant=fast", "--report=-", env={"TILEC_PTXAS": ""}).stdout
    data = json.loads(re.search(r'"application/json">(.*?)</script>', page)[1])
    listings = {listing["name"]: listing["lines"] for listing in data["variants"][0]["listings"]}
    source = data["files"][0]["text"].splitlines()
    product = next(i for i, line in enumerate(source) if " @ " in line)
    first = max(i for i in range(product) if source[i].startswith("    grid"))
    last = source.index("    }", product)

    def excerpt(stage, pattern):
        if stage == "source":
            return textwrap.dedent("".join(f"{line}\n" for line in source[first : last + 1]))
        places = {f"0:{i + 1}" for i in range(first, last + 1)}
        if stage == "PTX":
            places = {place for place in places if re.search(pattern.split(" in ")[1], source[int(place[2:]) - 1])}
        lines = [text for text, place in listings[stage] if place in places]
        if stage == "PTX":
            return opcodes(lines, pattern.split(" in ")[0])
        text = rename(select(lines, pattern), stems(listings[stage], source))
        return with_layouts(text, listings[stage]) if stage == "layout" else re.sub(r" #\d+", "", text)

    def refresh(match):
        text = excerpt(match[2], match[3])
        assert text, f"nothing matches {match[1]}"
        return match[1] + text + match[4]

    current, count = EXCERPT.subn(refresh, PAGE.read_text(encoding="utf-8"))
    if os.environ.get("TILEC_UPDATE") == "1":
        PAGE.write_text(current, encoding="utf-8")
    assert current == PAGE.read_text(encoding="utf-8"), "see this file's docstring"
    assert {match[2] for match in EXCERPT.finditer(current)} == {"source", *listings} and count > len(listings)
