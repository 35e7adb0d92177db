"""Files that are damaged, too large or too new, or that use what tilec lacks. tests/fuzz tries far more."""

import pytest
from assembler import BREAK, F32, I1, I4, I32, I64, IF, IOTA, LOOP, RETURN, YIELD, Assembler

ADDF, ADDI, ASSERT, ALLOCA, GET_GLOBAL, INT_TO_PTR, PTR_TO_INT = 2, 3, 5, 113, 44, 51, 86


@pytest.fixture
def refusal(tilec):
    """Of some bytes, or of what an assembler holds. No output is left."""

    def refusal(contents):
        path = tilec.folder / "k.tilebc"
        contents.save(path) if isinstance(contents, Assembler) else path.write_bytes(contents)
        errors = tilec("k.tilebc", "-o", "k.ptx", status=1, timeout=20).stderr
        assert errors.count("error:") == 1 and not (tilec.folder / "k.ptx").exists()
        return errors

    return refusal


@pytest.mark.parametrize(
    "version, message",
    [
        (b"\x0d\x06\0\0", 'Tile IR 13.6, which is too new: this tilec reads 13.3 to 13.5. Export it with bytecode_version="13.5"'),  # noqa: E501
        (b"\x0e\x00\0\0", "Tile IR 14.0, which is too new"),
        (b"\x0d\x02\0\0", "Tile IR 13.2, which is too old"),
        (b"\x0d\x05\1\0", "does not support Tile IR's preview features"),
    ],
)  # fmt: skip
def test_another_version(refusal, exported, version, message):
    data = exported("saxpy").read_bytes()
    assert message in refusal(data[:8] + version + data[12:])


@pytest.mark.parametrize("contents", [b"", b"kernel k() {}", b"\x7fELF" + bytes(60)])
def test_another_format(refusal, contents):
    assert "cannot read 'k.tilebc': it is not Tile IR bytecode" in refusal(contents)


def test_a_file_that_is_cut_short_or_goes_on(refusal, exported):
    data = exported("saxpy").read_bytes()
    for length in [*range(9, len(data), 37), len(data) - 1]:
        assert "it is damaged near byte" in refusal(data[:length])
    assert "the file goes on past its end" in refusal(data + b"\n")


def test_a_changed_byte_is_no_crash(tilec, exported):
    data = exported("jumps").read_bytes()
    statuses = set()
    for at in range(12, len(data), 23):
        (tilec.folder / "k.tilebc").write_bytes(data[:at] + bytes([data[at] ^ 1 << at % 8]) + data[at + 1 :])
        statuses.add(tilec("k.tilebc", "--emit-ir", status=None).returncode)
    assert statuses == {0, 1}


def test_too_many_bytes(refusal, exported):
    assert "larger than the limit of 16 MiB" in refusal(exported("saxpy").read_bytes() + bytes(16 << 20))


def test_too_many_operations(refusal):
    k = Assembler()
    k.emit(IOTA, k.tile(I32, 4))
    k.body *= 2**17
    assert "more than the limit of 131072 operations" in refusal(k)


def test_a_long_string_that_is_used_often(refusal):
    k = Assembler()
    k.strings.append(b"x" * 2**20)
    k.emit(*[ASSERT, 1, k.constant(k.tile(I1), b"\0")] * 10_000)
    assert "more than the limit of 1048576 values, operands and words of text" in refusal(k)


def test_regions_that_nest_too_deep(refusal):
    k = Assembler()
    k.emit(*[LOOP, 0, 0, 1, 1, 0, 2] * 10_000)
    assert "nest deeper than the limit of 200" in refusal(k)


def test_too_many_early_exits(refusal):
    k = Assembler()
    truth = k.constant(k.tile(I1), b"\0")
    k.emit(*[IF, 0, truth, 2, 1, 0, 1, RETURN, 0, 0, 1, 0, 1, YIELD, 0, 0] * 10_000)
    assert "early exits that nest more than 200 deep" in refusal(k)


def number(k, tag=I32, bytes_each=4):
    return k.constant(k.tile(tag), b"\1" * bytes_each)


WRONG = {
    "Tile IR 13.4 has no operation 123": lambda k: k.emit(123),  # it came with 13.5
    "Tile IR 13.4 has no operation 30": lambda k: k.emit(30),
    "there is no value 5": lambda k: k.emit(ADDI, k.tile(I32), 0, 5, 5),
    "there is no type 99": lambda k: k.emit(IOTA, 99),
    "there is no enumerator 8": lambda k: k.emit(ADDF, k.tile(F32), 0, 8, 0, 0),
    "types nest too deep": lambda k: k.emit(IOTA, k.type(bytes([13, 0, 0]))),
    "a region does not end with its terminator": lambda k: k.emit(RETURN, 0, 0),
    "'addf' has an operand of the wrong type": lambda k: k.emit(ADDF, k.tile(F32), 0, 0, number(k), 1),
    "'addi' has a result of the wrong type": lambda k: k.emit(ADDI, k.tile(I64), 0, number(k), 1),
    "'constant' has 3 bytes for 1 elements": lambda k: number(k, bytes_each=3),
    "'break' stands outside a loop": lambda k: k.emit(IF, 0, number(k, I1, 1), 2, 1, 0, 1, BREAK, 0, 0, 0),
    "does not support tiles of more than 4194304 elements": lambda k: k.emit(IOTA, k.tile(I32, 2**40)),
    "does not support the type i4": lambda k: number(k, I4, 1),
    "does not support Tile IR's operation 'alloca'": lambda k: k.emit(ALLOCA, k.tile(F32, pointers=True), 0, 4, 16),
    "does not support Tile IR's operation 'get_global'": lambda k: k.emit(GET_GLOBAL, k.tile(F32, pointers=True), 0),
    "does not support Tile IR's operation 'ptr_to_int'": lambda k: k.emit(PTR_TO_INT, k.tile(I64), 0),
    "belongs to no known array": lambda k: k.emit(INT_TO_PTR, k.tile(F32, pointers=True), number(k, I64, 8)),
}


@pytest.mark.parametrize("message", WRONG)
def test_a_wrong_or_unsupported_body(refusal, message):
    k = Assembler(F32, minor=4)
    WRONG[message](k)
    assert message in refusal(k)
