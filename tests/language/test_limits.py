"""The stated limits: past one there is a prompt refusal, and below them large programs compile in linear time."""

import os
import subprocess

import pytest


def kernel(body, head=""):
    return f"{head}\nkernel k(n: i64, out y: i64[1]) {{ grid _ in 0..1 {{ var a = n;\n{body}\ny[0] = a; }} }}"


def lines(template, count):
    return "\n".join(template.format(i=i, next=i + 1) for i in range(count))


def calls(count, body):
    return kernel(
        "a = f0(a);", lines(f"fn f{{i}}(x) {{{{ return {body}; }}}}", count) + f"fn f{count}(x) {{ return x; }}"
    )


PAST = {
    "source": (lambda: kernel("// " + "x" * (4 << 20)), "limit of 4 MiB"),
    "name": (lambda: kernel(f"let {'x' * 256} = 1;"), "the limit is 255"),
    "parentheses": (lambda: kernel(f"a = {'(' * 100_000}1{')' * 100_000};"), "200 levels"),
    "signs": (lambda: kernel(f"a = {'-' * 100_000}1;"), "200 levels"),
    "members": (lambda: kernel(f"a = a{'.T' * 100_000};"), "200 levels"),
    "blocks": (lambda: kernel("if a > 0 {" * 100_000 + "}" * 100_000), "200 levels"),
    "else-ifs": (lambda: kernel("if a == 0 {}" + " else if a == 1 {}" * 100_000), "nested more than 200"),
    "exits": (lambda: kernel("if a == 0 { return; }" * 100_000), "nested more than 200"),
    "call-depth": (lambda: calls(50_000, "f{next}(x)"), "1000 levels"),
    "const-depth": (lambda: kernel("", lines("const C{i} = C{next};", 50_000) + "const C50000 = 1;"), "1000 levels"),
    "inlining": (lambda: calls(60, "f{next}(x) + f{next}(x)"), "too large"),
    "unrolling": (lambda: kernel("static for i in 0..1 << 60 { a += i; }"), "too large"),
    "idle-unrolling": (lambda: kernel("static for i in 0..1 << 60 {}"), "too large"),
    "list-size": (lambda: kernel("let t = (a, a);" + "let t = (t, t);" * 60), "65536 items"),
    "list-depth": (lambda: kernel("let t = [a];" + "let t = [t];" * 50_000), "200 deep"),
    "tile": (lambda: kernel("let t = arange(4096)[:, none] + arange(4096);"), "4194304 elements"),
    "parameters": (lambda: kernel("", f"fn f({lines('p{i},', 257)}) {{}}"), "more than 256 parameters"),
    "choices": (
        lambda: f"kernel k<{lines('K{i} = N in [1, 2],', 40)}>(x: i8[N]) {{ grid _ in 0..1 {{}} }}",
        "256 combinations",
    ),
}

BELOW = {
    "chain": lambda count: kernel(f"a = a{' + n' * count};"),
    "names": lambda count: kernel(lines("let v{i} = n; a += n;", count)),
    "branches": lambda count: kernel(lines("var v{i} = n; if n > 0 {{ v{i} = a; }}", count)),
    "carried": lambda count: kernel(
        lines("var v{i} = n;", count) + f"for j in 0..n {{ {lines('v{i} += a;', count)} }}"
    ),
    "known-else-ifs": lambda count: kernel("if false {}" + " else if 1 == 2 {}" * count),
    "unrolled-breaks": lambda count: kernel(f"static for i in 0..{count} {{ if a == i {{ break; }} }}"),
    "globals": lambda count: kernel("", lines("const C{i} = {i}; fn f{i}() {{}}", count)),
}


def measure(language, source):
    """The exit status, the messages, the processor time in seconds, and the peak memory in bytes."""
    language.write(source)
    command = [language.tilec, "k.tile", "--emit-ir", "-o", "k.tir"]
    with subprocess.Popen(command, cwd=language.folder, stderr=subprocess.PIPE, text=True) as process:
        messages = process.stderr.read()
        _, status, usage = os.wait4(process.pid, 0)
    return os.waitstatus_to_exitcode(status), messages, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024


@pytest.mark.parametrize("name", PAST)
def test_past_a_limit(language, build, name):
    source, cause = PAST[name]
    status, messages, seconds, memory = measure(language, source())
    assert status == 1
    assert cause in messages.splitlines()[0]
    if "TILEC_SANITIZE:BOOL=ON" in (build / "CMakeCache.txt").read_text():
        pytest.skip("the refusal is right, but a sanitised build says nothing of its time and memory")
    assert seconds < 2
    assert memory < 1 << 30


@pytest.mark.parametrize("name", BELOW)
def test_ten_times_the_size_costs_about_ten_times_as_much(language, name):
    small, large = (measure(language, BELOW[name](count)) for count in (3_000, 30_000))
    assert (small[0], large[0]) == (0, 0), large[1]
    assert large[2] < 25 * max(small[2], 0.02)
    assert large[3] < 15 * small[3]


def test_imports_past_their_depth(language):
    for i in range(70):
        language.write(f'import "{i + 1}.tile";', f"{i}.tile")
    assert "nested at most 64 deep" in language.refuse(kernel("", 'import "0.tile";'))[0]
