"""What the compiler and the interpreter say about a wrong explicit kernel."""

import re

import pytest

C = "let c = channel([64], f32);"
FETCH = f"{C} role fetch {{ send(c, x[:]); }}"
SQUARE = "let a = reshape(x[:], [8, 8]);"
FUTURE = f"{SQUARE} let f = async(a @ a);"

# The error points at the §.
REFUSED = {
    f"{FETCH} role r {{ let t = receive(c); release(c); §y[:] = t; }}": "a tile of the channel 'c' after the release",
    f"{FETCH} role r {{ let t = receive(c)[:, none]; release(c); y[:] = §sum(t, axis = 1); }}": "after the release",
    f"{FETCH} role r {{ let t = receive(c); release(c); for j in 0..n {{ §y[:] = t; }} }}": "after the release",
    f"{FETCH} role r {{ let t = receive(c); if n > 0 {{ release(c); }} else {{ release(c); }} §y[:] = t; }}": "after",
    f"{FETCH} role r {{ for j in 0..n {{ let t = receive(c); release(c); §y[:] = t; }} }}": "after the release",
    f"{FETCH} role r {{ let t = receive(c); let u = receive(c); release(c); y[:] = u; §y[:] = t; }}": "after",
    f"{FETCH} role r {{ receive(c); release(c); §release(c); }}": "but none is held here",
    f"{FUTURE} y[0] = §sum(f);": "a future f32[8, 8]; it cannot be read before its wait",
    f"{FUTURE} let t = §f + 1;": "before its wait",
    f"{FUTURE} let t = §f == f;": "before its wait",
    f"{FUTURE} let t = §f[0, 0];": "before its wait",
    f"{FUTURE} let t = §f.T;": "before its wait",
    f"{FUTURE} let t = async(§f @ a);": "before its wait",
    f"{FUTURE} let t = async(§f + a[0 +: 4, :] @ a);": "cannot add to a future f32[8, 8]",
    f"{FUTURE} var t = a; §t = f;": "start the var as one",
    f"{FUTURE} var t = f; §t = async(x[:]);": "holds a future f32[8, 8], and cannot be assigned a future f32[64]",
    "§wait(x[:]);": "needs a future or a barrier",
    "§async();": "async needs a product",
    "role a with registers = 40 {} §role b with warps = 8, registers = 240 {}": "average at most 168",
    "§role a with registers = 100 {}": "multiple of 8",
    "role a with §registers = 16 {}": "from 24 to 256",
    "role a with registers = 40 {} §role b with warps = 2 {}": "groups of 4 warps",
    "role a with warps = 30 {} §role b {}": "the block has 34 warps",
    "role a with §stages = 2 {}": "'stages' is an option of a for, not of a role",
    "role a { §role b {} }": "in another role",
    "for j in 0..n { §role a {} }": "cannot stand in a loop",
    "§role i in 0..n {}": "known at compile time",
    "var t = 0; role a { §t = 1; }": "declared outside the role",
    "§y[0] = 1; role a {}": "must stand in one of them",
    "role a {} §y[0] = 1;": "must stand in one of them",
    "let t = §y[0]; role a { y[1] = t; }": "must be read inside one of them",
    f"{C} role i in 0..2 {{ §send(c, x[:]); }}": "both role 'i = 0' and role 'i = 1' send",
    f"{C} §send(c, x[:], x[:]);": "holds 1 tile, but this sends 2",
    f"{C} §send(c, x[0 +: 32]);": "tile 1 of the channel 'c' has shape [64]",
    f"{C} §send(c, f64(x[:]));": "does not widen",
    f"{C} §send(c, x[:], multicast = 1);": "from -1 to 0",
    f"{C} §y[:] = c;": "receive(...) gives its tiles",
    "§send();": "needs a channel",
    "let c = §channel([64]);": "a shape and a type",
    "let c = §channel([64], f32) with stages = 0;": "'stages' must be from 1 to 64",
    "let c = channel([64], f32) with depth = §3;": "has no parameter 'depth'",
    "let c = channel([64], f32) with count = 2; §receive(c);": "pick one with a subscript",
    "let c = channel([64], f32) with count = 2; receive(§c[n]);": "known at compile time",
    "for j in 0..n { let t = §barrier(1); }": "outside any loop",
    "let t = barrier(1, count = 200); let u = §barrier(1, count = 200);": "limited to 256",
    "let t = barrier(1); §wait(peer(t, 0));": "only for its own",
    f"{C} §peer(c, 0);": "a buffer or a barrier",
    f"{C} let b = §buffer([4], f32) with reuse = c;": "must be a buffer",
    "let b = buffer([4], i32); §atomic_add(b[0], 1, order = release);": "an atomic on a buffer is relaxed",
    "let b = buffer([4], i8); §atomic_add(b[0], 1);": "but not on i8",
    "let b = buffer([4], i32); let v = §&b[0..2];": "only a tensor has views",
    '§ptx("mov.b32", f32, x[:]);': "needs 'fallback = f'",
    '§ptx("mov.b32", f32, i8(x[:]), fallback = same);': "no register for i8",
    '§ptx("mov.b32", i32, x[:], fallback = same);': "the fallback's result is i32",
}


@pytest.mark.parametrize("body", REFUSED)
def test_the_compiler_refuses(messages, body):
    first = messages(body.replace("§", "")).splitlines()[0]
    assert first.startswith(f"k.tile:2:{body.index('§') + 1}: error: "), first
    assert REFUSED[body] in first


@pytest.mark.parametrize(
    ("body", "options", "words"),
    [
        ("cluster_sync();", "with blocks = 2", "cannot have 'blocks'"),
        ("cluster_sync();", "with cluster = [17]", "at most 16 blocks"),
        ("role a {}", "with warps = 8", "asks for 8 warps, but its roles have 4"),
        ("role i in 0..2 with registers = 136 {}", "with blocks_per_sm = 2", "at most 128"),
        (f"{C} send(c, x[:]); send(c, x[:], multicast = 0);", "with cluster = [2]", "the same 'multicast'"),
    ],
)
def test_the_compiler_refuses_a_grids_option(messages, body, options, words):
    assert words in messages(body, options=options)


@pytest.mark.parametrize(
    "text",
    [
        "",
        "exit",
        "ld.global.f32 $0, [$1]",
        "mov.b32 $0, $1; trap",
        "mov.b32 $0, $1;;",
        "mov.b32 $0, $1 // rest",
        "mov.b32 $0,\\n$1",
        "mov.b32 $0, %laneid",
        "mov.b32 $0, $2",
        "mov.b32 $0, $0",
        "mov.b32 $1, $1",
        "mov.b32 $0, ${1:x}",
        "@p mov.b32 $0, $1",
        "{ mov.b32 $0, $1; }",
        "add.cc.u32 $0, $1, $1",
    ],
)
def test_inline_ptx_is_one_pure_instruction(messages, text):
    assert "must be one pure instruction" in messages(f'y[:] = ptx("{text}", f32, x[:], fallback = same);')


def test_stored_ir_is_held_to_the_same_rules(tilec):
    source = f"""kernel k(x: f32[64], out y: f32[64]) {{ grid p in 0..1 {{
        {C} send(c, x[:]); y[:] = ptx("abs.f32", f32, receive(c), fallback = abs); release(c);
    }} }}"""
    (tilec.folder / "k.tile").write_text(source)
    text = tilec("k.tile", "--emit-ir").stdout
    release = re.search(r" *release .*\n", text)[0]
    early = re.sub(r"(= take .*\n)", lambda take: take[1] + release, text.replace(release, ""))
    for wrong, words in [(early, "after the release"), (text.replace("$1;", "$1; trap;"), "one pure instruction")]:
        (tilec.folder / "k.tir").write_text(wrong)
        assert words in tilec("run", "k.tir", "--device=cpu", status=1).stderr


def test_explicit_functions_need_a_grid(tilec):
    (tilec.folder / "k.tile").write_text(f"kernel k(out y: f32[1]) {{ {C} role r {{}} grid p in 0..1 {{}} }}")
    said = tilec("k.tile", "--emit-ir", status=1).stderr
    assert "channel works only inside a grid" in said
    assert "a role must stand in a grid" in said


@pytest.mark.parametrize(
    ("body", "words"),
    [
        (f"{SQUARE} y[0] = sum(wait(async(exp(a @ a))));", "this product is finished at once"),
        (f"{C} send(c, x[:], multicast = 0);", "'multicast' has no effect"),
    ],
)
def test_the_compiler_warns(messages, body, words):
    assert f"warning: {words}" in messages(body, status=0)


def test_a_deadlock_names_each_waiting_role_and_line(messages):
    body = f"""{C} let t = barrier(2);
        role fetch {{ for j in 0..n {{ send(c, x[:]); }} }}
        role i in 0..2 {{
            if i == 0 {{ arrive(t); wait(t); }}
            for j in 0..n {{ receive(c); release(c); }}
        }}
        role idle {{}}"""
    assert [re.sub(r"^\S+ (?=error|note)", "", line) for line in messages(body, "n=3").splitlines()] == [
        "error: deadlock: all that have not ended are waiting",
        "note: role 'fetch' waits at line 3 for a free slot of the channel 'c', after 2 sends",
        "note: role 'i = 0' waits at line 5 for phase 1 of the barrier 't', which has 1 of its 2 arrivals",
        "note: role 'i = 1' waits at line 6 to receive from the channel 'c', after 2 slots",
        "note: role 'idle' has ended",
        "note: at the grid's point (0)",
    ]


FAILING = {
    f"{C} role r {{ receive(c); release(c); }}": "role 'r' waits at line 2 to receive",
    f"{C} for j in 0..n {{ send(c, x[:]); }}": "the point waits at line 2 for a free slot",
    f"{C} role s {{ for j in 0..n {{ send(c, 0); }} }} role r {{ for j in 0..n {{ receive(c); }} }}": "deadlock",
    FETCH: "the channel 'c' ends the point unbalanced: it has had 1 send, but nothing receives",
    f"{FETCH} role r {{ for j in 0..n - 3 {{ receive(c); release(c); }} }}": "1 send, but role 'r' received 0",
    f"{FETCH} role r {{ y[:] = receive(c); }}": "role 'r' received 1 slot, but released 0",
    f"{FETCH} role r {{ receive(c); for j in 0..n {{ release(c); }} }}": "'c', but holds none",
    f"{FETCH} role r {{ let t = receive(c); if n > 0 {{ release(c); }} y[:] = t; }}": "after the release of its slot",
    "let t = barrier(2); arrive(t);": "the barrier 't' ends the point unbalanced: its last phase has 1 of its 2",
    "let t = barrier(1); role a { arrive(t); arrive(t); } role b { wait(t); }": "2 phases, but role 'b' waited for 1",
    'role a { assert(p == 0, "only the first"); }': "at the grid's point (1)",
}


@pytest.mark.parametrize("body", FAILING)
def test_the_interpreter_stops(messages, body):
    assert FAILING[body] in messages(body, "n=3")


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("if p == 1 { cluster_sync(); }", "block 1 waits at line 2 for the others to reach their cluster_sync"),
        (
            f"{C} role s {{ if p == 0 {{ send(c, x[:], multicast = 0); }} }}"
            "role r { if p == 0 { receive(c); release(c); } }",
            "role 'r' of block 0 waits at line 2 to receive from the channel 'c', in step with the cluster",
        ),
    ],
)
def test_a_cluster_deadlocks(messages, body, words):
    assert words in messages(body, "n=3", options="with cluster = [2]")


B = "let b = buffer([64], f32); let t = barrier(1);"


@pytest.mark.parametrize(
    ("body", "races"),
    [
        (f"{B} role w {{ b[:] = x[:]; }} role r {{ y[:] = b[:]; }}", True),
        (f"{B} role w {{ arrive(t); b[:] = x[:]; }} role r {{ wait(t); y[:] = b[:]; }}", True),
        (f"{B} role w {{ b[:] = x[:]; arrive(t); }} role r {{ wait(t); y[:] = b[:]; }}", False),
        (f"{B} role i in 0..2 {{ b[32 * i +: 32] = 1; }}", False),
        (f"{B} let d = buffer([4], i32) with reuse = b; role r {{ b[9] = 1; }} role w {{ d[0] = 1; }}", True),
        (f"{B} b[:] = x[:]; cluster_sync(); y[p] = peer(b, p + 1)[0]; b[:] = 0; cluster_sync();", True),
        (f"{B} b[:] = x[:]; cluster_sync(); y[p] = peer(b, p + 1)[0]; cluster_sync(); b[:] = 0;", False),
    ],
)
def test_a_race_on_a_buffer_draws_a_warning(messages, body, races):
    assert (
        "warning: a race on the buffer 'b'" in messages(body, "n=0", status=0, options="with cluster = [2]")
    ) == races


def test_a_write_spoils_the_buffer_whose_bytes_it_reuses(messages):
    body = f"""{B} let d = buffer([1], i32) with reuse = b;
        assert(isnan(b[:])); b[:] = 1; assert(b[:] == 1); d[0] = 0; assert(isnan(b[:]));"""
    assert messages(body, "n=0", status=0) == ""
