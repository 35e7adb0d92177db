"""A compiled file whose description has lost, repeated or changed a line is refused when it is loaded."""

import ctypes
import re
from pathlib import Path

import pytest

STORED = Path(__file__).parents[1] / "formats/v1"
ARGUMENT = re.compile(rb"// +(value|address|stride|map|launch) ")


@pytest.fixture
def refusal(build):
    """Gives the runtime's message for the contents of a file, which is empty if it loads."""
    if b"__asan_init" in (build / "lib/libtilec-runtime.so").read_bytes():
        pytest.skip("Python cannot load a sanitized library")
    runtime = ctypes.CDLL(build / "lib/libtilec-runtime.so")
    runtime.tilec_module_load.restype = ctypes.c_void_p

    def refusal(contents):
        error = ctypes.create_string_buffer(2048)
        module = runtime.tilec_module_load(contents, ctypes.c_size_t(len(contents)), error)
        runtime.tilec_module_free(ctypes.c_void_p(module))
        return "" if module else error.value.decode()

    return refusal


def lines_of(contents):
    """Each line of the description, but for blank ones, with what comes before and after it."""
    start, end = contents.index(b"// tilec description"), contents.index(b"// end\n")
    for line in re.compile(rb"// .*\n").finditer(contents, start, end):
        yield contents[: line.start()], line[0], contents[line.end() :]


@pytest.fixture(params=["ptx", "cubin"])
def compiled(request, tilec, examples):
    environment = {"TILEC_PTXAS": request.getfixturevalue("ptxas")} if request.param == "cubin" else {}
    tilec(examples / "matmul_split_k.tile", "-o", f"k.{request.param}", env=environment)
    return (tilec.folder / f"k.{request.param}").read_bytes()


def test_any_damaged_line_is_refused(refusal, compiled):
    assert not refusal(compiled)
    for before, line, after in lines_of(compiled):
        changed = re.sub(rb"\d", b"7", line).replace(b" a", b" b").replace(b" M", b" N")
        for damaged in {b"", 2 * line, changed, b"// end\n"} - {line}:
            assert refusal(before + damaged + after), (line, damaged)


@pytest.mark.parametrize("name", ["matmul.ptx", "centre.ptx", "rows.ptx", "rows.cubin"])
def test_without_a_checksum_launches_are_held_to_the_code(refusal, name):
    contents = (STORED / name).read_bytes()
    assert not refusal(contents)
    for before, line, after in lines_of(contents):
        changed = re.sub(rb"map .*", b"value 1", re.sub(rb"warps \d+", b"warps 31", line))
        for damaged in {b"", 2 * line, changed} - {line} if ARGUMENT.match(line) else ():
            assert "the description is damaged" in refusal(before + damaged + after), (line, damaged)


@pytest.mark.parametrize("target", ["sm_80", "sm_90a", "sm_100", "sm_120"])
def test_the_parameters_of_each_targets_cubin_are_understood(refusal, tilec, examples, ptxas, target):
    words = "--variant=fast", f"--arch={target}", "--specialize=true", "-DBN=64"
    tilec(examples / "matmul.tile", *words, "-o", "k.cubin", env={"TILEC_PTXAS": ptxas})
    contents = (tilec.folder / "k.cubin").read_bytes().rpartition(b"// checksum")[0]
    assert not refusal(contents)
    assert "but the code takes" in refusal(contents.replace(b"// end\n", b"// value 1\n// end\n"))


def test_layout_and_line_ends_are_no_damage(refusal, tilec, examples):
    ptx = tilec(examples / "vector_add.tile").stdout.encode()
    assert not refusal(b"\xef\xbb\xbf// A licence.\r\n" + ptx.replace(b"\n", b" \r\n").replace(b"//     ", b"//\t"))


@pytest.mark.parametrize(
    "old, new, message",
    [
        (b"repeat %0 until n by 1", b"", "this ends no 'repeat'"),
        (b"again %4, %1 = %5, %2 = %6", b"", "a 'repeat' without an 'again'"),
        (b"repeat %0", b"repeat n", "the number of an earlier value"),
        (b"%1 = %5,", b"%1 = %4,", "a value is bool, but must be i64"),
        (b"again %4", b"again %5", "a value is i64, but must be bool"),
    ],
)
def test_a_loop_that_was_edited_wrongly_is_refused(refusal, old, new, message):
    stored = re.sub(rb"// checksum .*\n", b"", (STORED.parent / "v2/turns.ptx").read_bytes())
    assert not refusal(stored)
    assert message in refusal(stored.replace(old, new, 1))
