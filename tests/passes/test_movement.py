"""Slices, `concat` and relayouts give the interpreter's result, and take the cheapest way that there is."""

import random

import pytest

ELEMENTS = ["u8", "bf16", "i32", "f64", "bool"]

# Each is a kernel, and whether it needs "shuffles" or just "registers".
ROUTES = {
    "halves of an accumulator": (
        "registers",
        """kernel k(a: f16[64, 16], b: f16[16, 64], out y: f32[64, 32]) {
            grid _ in 0..1 with warps = 4 {
                let c = a[:, :] @ b[:, :];
                y[:, :] = c[:, 0 +: 32] * c[:, 32 +: 32];
            }
        }""",
    ),
    "rotated halves of rows": (
        "registers",
        """kernel k(x: bf16[8, 128], out y: bf16[8, 128]) {
            grid _ in 0..1 {
                let v = f32(x[:, :]) * 2;
                y[:, :] = bf16(concat(-v[:, 64 +: 64], v[:, 0 +: 64], axis = 1));
            }
        }""",
    ),
    "exchanged neighbours": (
        "registers",
        """kernel k(x: f16[8, 96], out y: f16[8, 96]) {
            grid _ in 0..1 {
                let p = reshape(x[:, :], [8, 48, 2]);
                y[:, :] = reshape(concat(p[:, :, 1, none], p[:, :, 0, none], axis = 2), [8, 96]);
            }
        }""",
    ),
    "even and odd columns": (
        "registers",
        """kernel k(x: f32[16, 128], out y: f32[16, 64]) {
            grid _ in 0..1 {
                let v = x[:, :] + 1;
                y[:, :] = v[:, 2 * arange(64)] * v[:, arange(64) * 2 + 1];
            }
        }""",
    ),
    "partners by take": (
        "registers",
        """kernel k(x: i32[16, 128], out y: i32[16, 128]) {
            grid _ in 0..1 {
                let v = x[:, :] + 1;
                let i = arange(128)[none, :];
                y[:, :] = take(v, i ^ 1, axis = 1) * take(v, broadcast((i + 64) % 128, [16, 128]), axis = 1);
            }
        }""",
    ),
    "each element twice": (
        "registers",
        """kernel k(x: i32[16, 64], out y: i32[16, 128]) {
            grid _ in 0..1 { y[:, :] = (x[:, :] + 1)[:, arange(128) / 2]; }
        }""",
    ),
    "thirds of a long row": (
        "registers",
        """kernel k(x: f32[1536], out y: f32[512]) {
            grid _ in 0..1 {
                let v = x[:] + 1;
                y[:] = v[0 +: 512] * v[512 +: 512] - v[1024 +: 512];
            }
        }""",
    ),
    "shifted windows of a load": (
        "registers",
        """kernel k(x: f32[1026], out y: f32[1024]) {
            grid _ in 0..1 {
                let v = x[:];
                y[:] = v[0 +: 1024] + v[1 +: 1024] + v[2 +: 1024];
            }
        }""",
    ),
    "a sum over two long rows": (
        "registers",
        """kernel k(x: bf16[2, 2048], out y: f32[2048]) {
            grid _ in 0..1 with warps = 8 { y[:] = sum(x[:, :], axis = 0); }
        }""",
    ),
    "differences along rows": (
        "shuffles",
        """kernel k(x: f32[16, 128], out y: f32[16, 128]) {
            grid _ in 0..1 {
                let v = x[:, :] * x[:, :];
                y[:, :] = v[:, 1 +: 128] - v;
            }
        }""",
    ),
    "a short scan, along rows and columns": (
        "shuffles",
        """kernel k(x: i32[64], out y: i32[64, 64]) {
            grid _ in 0..1 with warps = 4 {
                let sums = cumsum(x[:], axis = 0);
                y[:, :] = sums[:, none] - sums + sums[63];
            }
        }""",
    ),
}


def check(tilec, simulator, source, *flags):
    (tilec.folder / "k.tile").write_text(source)
    done = tilec("run", "k.tile", "--check", *flags, env={"TILEC_CUDA_DRIVER": simulator}, status=None)
    assert "agrees with the interpreter" in done.stdout, source + done.stdout + done.stderr


@pytest.mark.parametrize("name", ROUTES)
def test_route(tilec, simulator, name):
    route, source = ROUTES[name]
    check(tilec, simulator, source)
    ptx = tilec("k.tile", "--variant=fast", "--no-tma").stdout
    assert "st.shared" not in ptx and "stmatrix" not in ptx
    assert ("shuffles" in tilec("k.tile", "--variant=fast", "--explain").stdout) == (route == "shuffles")


def random_kernel(seed):
    """A window that may overhang a computed tile, joined to a part of that tile, and perhaps stored transposed."""
    dice = random.Random(seed)
    elem = ELEMENTS[seed % len(ELEMENTS)]
    shape = [dice.choice([1, 2, 3, 8, 17, 32, 48, 64]), dice.choice([1, 2, 5, 16, 33, 64, 96, 128])]
    box = [dice.choice([n, n, max(1, n // 2), 1, dice.randint(1, n + 3)]) for n in shape]
    starts = [dice.choice([0, 0, n - size, n // 2, dice.randint(-3, n)]) for n, size in zip(shape, box, strict=True)]
    axis = dice.randrange(2)
    other = list(box)
    other[axis] = dice.choice([box[axis], 1, shape[axis]])
    joined = list(box)
    joined[axis] += other[axis]
    turn = dice.choice(["", "", ".T"])
    split = dice.choice(["", "", " with split = [1, 4]", " with split = [2, 2]", " with split = [4, 1]"])
    return f"""kernel k(x: {elem}{shape}, z: {elem}{shape}, c: bool{shape},
                        out y: {elem}{joined[:: -1 if turn else 1]}, out e: {elem}[1]) {{
        grid _ in 0..1 with warps = {4 if split else dice.choice([1, 2, 3, 4, 8])} {{
            let v = where(c[:, :], x[:, :], z[:, :]){split};
            let w = load(v[{starts[0]} +: {box[0]}, {starts[1]} +: {box[1]}], pad = x[0, 0]);
            y[:, :] = concat(w, v[0 +: {other[0]}, 0 +: {other[1]}], axis = {axis}){turn};
            e[0] = v[{dice.randrange(shape[0])}, {dice.randrange(shape[1])}];
        }}
    }}"""


@pytest.mark.parametrize(
    "positions",
    ["3 * i + 2", "i ^ 5", "23 - i", "i / 3 * 7 + i % 3", "i * i % 70", "4 * i", "(i + 9) % 24 * 2", "i * 0"],
)
def test_constant_gather(tilec, simulator, positions):
    source = f"""kernel k(x: i16[5, 73], out y: i16[3, 24], out z: i16[4, 6]) {{
        grid _ in 0..1 {{
            let (v, i) = (x[:, :] + 1, arange(24));
            y[:, :] = v[1 +: 3, {positions}];
            z[:, :] = v[2, reshape({positions}, [4, 6])];
        }}
    }}"""
    check(tilec, simulator, source)


@pytest.mark.parametrize("elem", ELEMENTS)
def test_run_time_start(tilec, simulator, elem):
    source = f"""kernel k(x: {elem}[16, 64], c: bool[16, 64], rows: i32[16], out y: {elem}[12, 16, 64]) {{
        grid _ in 0..1 with warps = 2 {{
            let v = where(c[:, :], x[:, :], x[0, 0]);
            for i in 0..6 {{
                y[i, :, :] = v[i - 2 +: 16, 16 * i - 32 +: 64];
                y[6 + i, :, :] = v[rows[:] % 19, 2 * i +: 64];
            }}
        }}
    }}"""
    check(tilec, simulator, source, "--tolerance=0")
    assert "known only at run time" in " ".join(tilec("k.tile", "--variant=fast", "--explain").stdout.split())


@pytest.mark.parametrize("seed", range(40))
def test_any_window(tilec, simulator, seed):
    check(tilec, simulator, random_kernel(seed), "--tolerance=0", f"--arch={'sm_80' if seed % 2 else 'sm_90a'}")
