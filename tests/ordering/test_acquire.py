"""No load moves up past an acquire or down past a release, even of a tensor that the kernel never writes."""

import re
import sys

import pytest

WAIT = "while atomic_add(flag[0], 0, order = acquire, scope = system) == 0 { }"
PRODUCT = """var acc = zeros([128, 128], f32);
    for k in 0..K by 64 { INSIDE acc += a[m +: 128, k +: 64] @ b[0 +: 128, k +: 64].T; }"""


def kernel(body):
    head = "kernel k(inout flag: i32[1], a: bf16[M, K], b: bf16[128, K], out c: f32[M, 128])"
    return f"{head} {{ grid m in 0..M by 128 {{ {body} c[m +: 128, :] = acc; }} }}"


ROWS = "f32(a[m +: 128, 0 +: 128])"
AFTER_AN_ACQUIRE = {
    "product": WAIT + PRODUCT.replace("INSIDE", ""),
    "each step": PRODUCT.replace("INSIDE", WAIT),
    "invariant load": f"var acc = zeros([128, 128], f32); for k in 0..K {{ {WAIT} acc += {ROWS}; }}",
    "scalar": f"var acc = zeros([128, 128], f32); for k in 0..K {{ {WAIT} acc += f32(a[0, 0]); }}",
}


@pytest.fixture
def compiled(tilec):
    def compiled(body, *flags):
        (tilec.folder / "k.tile").write_text(kernel(body))
        return tilec("k.tile", "--variant=fast", *flags).stdout

    return compiled


def steps(ir):
    return re.findall(r"\b(atomic|load|copy|receive|await_copies|role)\b", ir)


@pytest.mark.parametrize("arch", ["sm_80", "sm_90a"])
@pytest.mark.parametrize("name", AFTER_AN_ACQUIRE)
def test_nothing_is_read_ahead_of_an_acquire(compiled, name, arch):
    found = steps(compiled(AFTER_AN_ACQUIRE[name], f"--arch={arch}", "--emit-ir=sync"))
    assert [step for step in found if step != "role"][0] == "atomic" and found.count("role") < 2
    assert ".nc" not in compiled(AFTER_AN_ACQUIRE[name], f"--arch={arch}")


def test_a_load_is_made_again_after_an_acquire(compiled):
    first, *between, last = steps(compiled(f"var acc = {ROWS}; {WAIT} acc += {ROWS};", "--emit-ir=sync"))
    assert (first, set(between), last) == ("load", {"atomic"}, "load")


def test_loads_before_an_acquire_keep_their_producer(compiled):
    assert "cp.async.bulk.tensor" in compiled(PRODUCT.replace("INSIDE", "") + WAIT)


@pytest.mark.parametrize("arch", ["sm_80", "sm_90a"])
def test_a_copy_has_arrived_before_a_release(compiled, arch):
    body = """let x = a[m +: 128, 0 +: 64];
        atomic_add(flag[0], 1, order = release, scope = system);
        let acc = x @ x.T;"""
    found = steps(compiled(body, f"--arch={arch}", "--emit-ir=sync"))
    assert {"receive", "await_copies"} & set(found[: found.index("atomic")])


def test_only_a_kernel_that_nothing_overlaps_uses_non_coherent_loads(compiled):
    assert ".nc" not in compiled(f"let acc = {ROWS};", "--arch=sm_90a")
    assert "ld.global.nc" in compiled(f"let acc = {ROWS};", "--arch=sm_80")


def test_a_kernel_that_waits_for_a_flag_does_not_start_the_next_one_early(compiled):
    assert "launch_dependents" in compiled(f"let acc = {ROWS};")
    assert "launch_dependents" not in compiled(f"{WAIT} let acc = {ROWS};")


@pytest.mark.gpu
@pytest.mark.parametrize("body", [WAIT + PRODUCT.replace("INSIDE", ""), f"var acc = 0 * {ROWS}; {WAIT} acc += {ROWS};"])
def test_what_a_second_stream_publishes_is_seen(build, body):
    torch = pytest.importorskip("torch")
    sys.path.insert(0, str(build / "python"))
    import tilec

    bounded = "for _ in 0..5000000 { if atomic_add(flag[0], 0, order = acquire, scope = system) != 0 { break; } }"
    receive = tilec.loads(kernel(body.replace(WAIT, bounded))).k
    flag = torch.ones(1, dtype=torch.int32, device="cuda")
    a, b = torch.zeros(256, 256, dtype=torch.bfloat16, device="cuda"), torch.eye(128, 256, device="cuda").bfloat16()
    reader, writer = torch.cuda.Stream(), torch.cuda.Stream()
    for value in range(20):  # the first round, whose flag is already up, loads every kernel
        flag.fill_(value == 0)
        torch.cuda.synchronize()
        with torch.cuda.stream(reader):
            c = receive(flag, a, b)
        with torch.cuda.stream(writer):
            torch.cuda._sleep(2_000_000)
            a.fill_(value)
            flag.fill_(1)
        torch.cuda.synchronize()
        assert (c == value).all()
