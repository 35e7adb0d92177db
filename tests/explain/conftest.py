import re

import pytest


@pytest.fixture
def explain(tilec):
    """Explains the fast variant of a kernel's text. Each paragraph of the result is on one line."""

    def explain(source, *flags, variant="fast", env=None):
        (tilec.folder / "k.tile").write_text(source)
        chosen = [f"--variant={variant}"] if variant else []
        text = tilec("k.tile", "--explain", *chosen, *flags, env=env or {"TILEC_PTXAS": ""}).stdout
        return re.sub(r"\n {13,}(?![ !]|\d+ x |[\d.]+ (KiB|bytes) at |from <|to   <)", " ", text)

    return explain
