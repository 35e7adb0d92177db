"""Random programs of the explicit level.

A program is made as one sequence of steps that could run in that order, and each step is then written into the role
that takes it. So it cannot deadlock, it ends balanced, and every access to a buffer is ordered. Each role hashes all
that it sees into its own output, so a slot that comes early, late or twice changes the result.
"""

from dataclasses import dataclass, field

from dice import Dice
from program import Program, indent, with_options

SHAPES = [(1, 1), (1, 32), (3, 5), (8, 64), (16, 24), (64, 16), (64, 64), (64, 64), (128, 32)]
MAX_OBJECTS = 3  # of channels, and of buffers: they must fit in any GPU's shared memory


@dataclass
class Role:
    number: int
    steps: list[str] = field(default_factory=list)  # of the section at hand
    late: list[str] = field(default_factory=list)  # at its end
    body: list[str] = field(default_factory=list)


@dataclass
class Channel:
    name: str
    elem: str
    stages: int
    sender: Role
    receivers: list[Role]
    multicast: str  # the argument that says so, if any
    held: int = 0  # until the section ends


@dataclass
class Point:
    """The grid's body in the making."""

    program: Program
    shape: tuple[int, int]
    roles: list[Role]
    cluster: int
    syncing: list[Role]  # the roles that take part in each cluster_sync
    bound: str = ""  # of the grid's variable
    declarations: list[str] = field(default_factory=list)
    channels: list[Channel] = field(default_factory=list)
    buffers: int = 0
    in_step: bool = True  # every point of a cluster runs the section at hand equally often

    def declare(self, prefix: str, what: str) -> str:
        name = self.program.name(prefix)
        self.declarations.append(f"let {name} = {what};")
        return name

    def elem(self, dice: Dice) -> str:
        return dice.choice(["f16", "f16", "bf16", "i8"] + ["f32"] * (self.shape[0] < 64))

    def some_roles(self, dice: Dice) -> list[Role]:
        return dice.sample(self.roles, min(len(self.roles), dice.choice([1, 1, 2, 3])))


def absorb(tile: str) -> str:
    return f"hash = hash * 31 + i32({tile});"


def small_tile(dice: Dice, point: Point, elem: str) -> str:
    """An expression for a tile of integers from -4 to 4."""
    if dice.extra(0.25):
        return f"{elem}(hash % 9 - 4)"
    if dice.extra(0.1):  # a point that pads the grid to whole clusters is past this bound
        return f"{elem}(where(g < {point.bound}, minimum(g, {point.bound}) % 5, -4))"
    rows, columns = point.shape
    extents = (dice.choice([rows * 4, rows * 3 + 1, 1]), dice.choice([columns * 4, columns * 2 + 3, 64]))
    tensor = point.program.tensor(dice.fork(), "in", elem, extents, 4).name
    row = dice.choice([f"g * {rows}", f"g % 3 * {rows}", "0", "1", "g - 2"])
    column = dice.choice([f"j * {columns}", f"j * {columns}", "0", "j"])
    place = f"{tensor}[{row} +: {rows}, {column} +: {columns}]"
    if dice.extra(0.1):
        return f"{tensor}[({row} + arange({rows}) * 3) % 5, {column} +: {columns}]"
    return f"load({place}, pad = 2)" if dice.extra(0.1) else place


def some_channel(dice: Dice, point: Point) -> Channel | None:
    """One that has a free slot here."""
    if len(point.channels) < MAX_OBJECTS and (not point.channels or dice.chance(0.5)):
        elem, stages = point.elem(dice), dice.choice([1, 2, 2, 3, 4])
        name = point.declare("c", f"channel({list(point.shape)}, {elem}) with stages = {stages}")
        multicast = ", multicast = 0" * (point.cluster > 1 and point.in_step and dice.extra(0.6))
        sender = point.roles[0] if dice.chance(0.6) else dice.choice(point.roles)
        point.channels.append(Channel(name, elem, stages, sender, point.some_roles(dice), multicast))
        return point.channels[-1]
    usable = [each for each in point.channels if each.held < each.stages and (point.in_step or not each.multicast)]
    return dice.choice(usable) if usable else None


def use_of(dice: Dice, point: Point, role: Role, tile: str, release: str) -> list[str]:
    """Uses a tile, with `release` somewhere after the last use."""
    kept = point.program.name("v")
    late = f"let {kept} = async({tile} @ {tile}.T);"
    if dice.extra(0.1):
        role.late.append(f"sums += f32(wait({kept}));")
        return [late, release]
    uses = [
        [absorb(tile), release],
        [f"if (g + j) % 2 == 0 {{ {absorb(tile)} }}", release],
        [f"let {kept} = {dice.choice([f'{tile} * 1', f'-{tile}', f'{tile} with place = registers'])};", release]
        + [absorb(kept)],
        [absorb(f"sum(i32({tile}), axis = {dice.randrange(2)}, keep = true)"), release],
        [f"sums += f32({tile} @ {tile}.T);", release],
        [f"let {kept} = {tile} @ {tile}.T;", release, f"sums += f32({kept});"],
        [late, absorb(tile), release, f"sums += f32(wait({kept}));"],
        [f"chain = async(chain + f16({tile}) @ f16({tile}).T);", release],
    ]
    return dice.choice(uses)


def transfer(dice: Dice, point: Point) -> None:
    """One slot goes through a channel."""
    channel = some_channel(dice.fork(), point)
    if not channel:
        return
    channel.sender.steps.append(
        f"send({channel.name}, {small_tile(dice.fork(), point, channel.elem)}{channel.multicast});"
    )
    # Slots are released oldest first, so those behind one that is held must be held too.
    holds = channel.held > 0 or dice.extra(0.3)
    channel.held += holds
    for role in channel.receivers:
        tile, release = point.program.name("t"), f"release({channel.name});"
        role.steps.append(f"let {tile} = receive({channel.name});")
        role.steps += use_of(dice.fork(), point, role, tile, "" if holds else release)
        role.late += [absorb(tile), release] * holds


def new_buffer(dice: Dice, point: Point) -> tuple[str, str]:
    point.buffers += 1
    elem = point.elem(dice)
    return point.declare("b", f"buffer({list(point.shape)}, {elem})"), elem


def shifted_read(dice: Dice, point: Point, buffer: str) -> str:
    rows, columns = point.shape
    subscripts = [":, :", ":, :", f"j - 1 +: {rows}, :", f":, {columns - 1} - arange({columns})"]
    return f"{buffer}[{dice.choice(subscripts)}]"


def hand_over(dice: Dice, point: Point) -> None:
    """One role fills a buffer, its own block's or a neighbour's, and others read it."""
    if point.buffers == MAX_OBJECTS:
        return
    buffer, elem = new_buffer(dice.fork(), point)
    writer, readers = dice.choice(point.roles), point.some_roles(dice)
    full, empty = point.declare("full", "barrier(1)"), point.declare("empty", f"barrier({len(readers)})")
    remote = point.cluster > 1 and point.in_step and dice.extra(0.6)
    ahead, behind = (f"peer({{}}, cluster_rank() {sign} 1)" if remote else "{}" for sign in "+-")
    tile = small_tile(dice.fork(), point, elem)
    writer.steps += [f"{ahead.format(buffer)}[:, :] = {tile};", f"arrive({ahead.format(full)});"]
    for role in readers:
        role.steps += [f"wait({full});", absorb(shifted_read(dice, point, buffer)), f"arrive({behind.format(empty)});"]
    (writer.late if dice.extra(0.5) else writer.steps).append(f"wait({empty});")


def exchange(dice: Dice, point: Point) -> None:
    """Each block fills a buffer, and reads another block's between two cluster_syncs."""
    if point.buffers == MAX_OBJECTS or point.cluster == 1 or not point.in_step:
        return
    buffer, elem = new_buffer(dice.fork(), point)
    dice.choice(point.syncing).steps.append(f"{buffer}[:, :] = {small_tile(dice.fork(), point, elem)};")
    for role in point.syncing:
        theirs = f"peer({buffer}, {dice.choice(['0', 'g + 1', 'j', 'cluster_rank() - 1'])})"
        role.steps += ["cluster_sync();", absorb(shifted_read(dice, point, theirs)), "cluster_sync();"]


def tally(dice: Dice, point: Point) -> None:
    """One role fills a buffer, several update it atomically, and the first reads it."""
    if point.buffers == MAX_OBJECTS:
        return
    point.buffers += 1
    buffer = point.declare("b", f"buffer({list(point.shape)}, i32)")
    owner, adders = dice.choice(point.roles), point.some_roles(dice)
    ready, done = point.declare("ready", "barrier(1)"), point.declare("done", f"barrier({len(adders)})")
    update, rows = dice.choice(["add", "add", "max", "xor"]), point.shape[0]
    owner.steps += [f"{buffer}[:, :] = 1;", f"arrive({ready});"]
    for role in adders:
        place = dice.choice([":, :", f"arange({rows}) % 5 - 1, :", f"j - 1 +: {rows}, :"])
        tile = small_tile(dice.fork(), point, "i32")
        role.steps += [f"wait({ready});", f"atomic_{update}({buffer}[{place}], {tile});", f"arrive({done});"]
    owner.steps += [f"wait({done});", absorb(shifted_read(dice, point, buffer))]


def section(dice: Dice, point: Point) -> None:
    """Steps that all roles repeat equally often."""
    point.in_step = not dice.extra(0.3)
    trips = point.program.scalar("i64", str(dice.choice([0, 1, 2, 3, 5, 9]))) if point.in_step else "(g * 7 + 1) % 4"
    heads = [f"for j in 0..{trips}", f"for j in 0..{trips}", f"for j in {trips}..0 by -1", "static for j in 0..2"]
    head = dice.choice(heads)
    for _ in range(dice.randint(1, 4)):
        step = dice.fork()
        if step.kept():
            step.choice([transfer, transfer, transfer, hand_over, exchange, tally])(step, point)
    skip = ["if j % 3 == 1 { continue; }"] * dice.extra(0.15) + ["if j == 4 { break; }"] * dice.extra(0.1)
    for role in point.roles:
        lines = [line for line in role.steps + role.late if line]
        role.body += [f"{head} {{", *indent(skip + lines), "}"] if lines else []
        role.steps, role.late = [], []
    for channel in point.channels:
        channel.held = 0


def stream(dice: Dice, point: Point) -> None:
    """A loop of its own, as in a real product: slots of two tiles, released some steps after their product starts."""
    if len(point.roles) < 2 or len(point.channels) + 2 > MAX_OBJECTS:
        return
    sender, *receivers = dice.sample(point.roles, dice.randint(2, len(point.roles)))
    elem, stages, shape = (
        dice.choice(["f16", "bf16"]),
        dice.choice([2, 3, 3, 3 + (point.shape[0] < 64)]),
        list(point.shape),
    )
    name = point.declare("c", f"channel({shape}, {elem}, {shape}, {elem}, [], i32) with stages = {stages}")
    point.channels += [Channel(name, elem, 0, sender, receivers, "")] * 2  # its share of the space, and never free
    in_step = not dice.extra(0.3)
    trips = point.program.scalar("i64", str(dice.choice([0, 1, 2, 3, 5, 9]))) if in_step else "(g * 7 + 1) % 4"
    multicast = ", multicast = 0" * (point.cluster > 1 and in_step and dice.extra(0.6))
    tiles = ", ".join(small_tile(dice.fork(), point, elem) for _ in range(2))
    sender.body.append(f"for j in 0..{trips} {{ send({name}, {tiles}, i32(j){multicast}); }}")
    for role in receivers:
        own = dice.fork()
        lag = own.randrange(stages)
        steps = [f"let (x, y, step) = receive({name});", "chain = async(chain + x @ y.T);"]
        for line in ["chain = async(chain + y @ y.T);", "sums += x @ x.T;", absorb("x"), absorb("step")]:
            if own.extra(0.25):
                steps.insert(own.randint(1, len(steps)), line)
        release = f"if j >= {lag} {{ release({name}); }}"
        # A slot that is held for another step may be released before this step's work, or after it.
        steps.insert(1 if lag and own.extra(0.3) else len(steps), release)
        role.body += [f"for j in 0..{trips} {{", *indent(steps), "}"]
        role.body.append(f"for j in 0..minimum({trips}, {lag}) {{ release({name}); }}")


def role_body(dice: Dice, point: Point, role: Role, points: int) -> list[str]:
    rows, columns = point.shape
    starts = {
        "hash": (f"full([{rows}, {columns}], {role.number + 1}, i32)", "i32", columns, "hash"),
        "sums": (f"zeros([{rows}, {rows}], f32)", "f32", rows, "sums"),
        "chain": (f"async(zeros([{rows}, {rows}], f32))", "f32", rows, "wait(chain)"),
    }
    before, after = [], []
    for name, (start, elem, width, value) in starts.items():
        if any(name in line for line in role.body):
            output = point.program.tensor(dice.fork(name), "out", elem, (points, rows, width), 0).name
            before.append(f"var {name} = {start};")
            after.append(f"{output}[g, 0 +: {rows}, 0 +: {width}] = {value};")
    return before + role.body + after


def role_options(dice: Dice, point: Point) -> list[dict[str, object]]:
    count = len(point.roles)
    if count > 1 and point.shape[0] < 128 and dice.extra(0.3):
        registers = {2: (56, 232), 3: (104, 200), 4: (104, 136)}[count]
        return [{"registers": registers[number > 0]} for number in range(count)]
    sizes = [4, 4, 4, 8] if point.shape[0] >= 64 else [1, 2, 4, 4]
    return [{"warps": dice.choice(sizes)} if dice.extra(0.7) else {} for _ in range(count)]


def generate(seed: int, omitted: frozenset[str] = frozenset(), clusters: bool = True) -> tuple[Program, list[str]]:
    """As `generate.generate`. Without `clusters`, the program suits GPUs that have none."""
    program, dice = Program(), Dice(f"explicit {seed}", omitted, [])
    roles = [Role(number) for number in range(dice.choice([1, 2, 2, 2, 3, 3, 4]))]
    cluster = dice.choice([1, 2, 2, 3, 4]) if dice.extra(0.45) and clusters else 1
    shape = dice.choice([each for each in SHAPES if each[0] < 128 or len(roles) < 3])  # for want of registers
    point = Point(program, shape, roles, cluster, dice.sample(roles, dice.randint(1, len(roles))))
    many = point.shape[0] < 64 and dice.extra(0.1)
    points = 300 if many else dice.randint(1, 6)
    point.bound = program.scalar("i64", str(points))
    for _ in range(dice.randint(1, 3)):
        part = dice.fork()
        if part.kept():
            part.choice([section, section, stream])(part, point)

    lines = point.declarations
    has_roles = len(roles) > 1 or dice.extra(0.3)
    for role, options in zip(roles, role_options(dice.fork(), point), strict=True):
        body = role_body(dice.fork(), point, role, points)
        lines += [f"role r{role.number}{with_options(options)} {{", *indent(body), "}"] if has_roles else body
    options = {"cluster": [cluster]} if cluster > 1 else {}
    options |= {"persistent": "true"} if many or dice.extra(0.3) else {}
    program.grids = [
        f"grid g in 0..{point.bound}{with_options(options)} {{",
        *indent(lines),
        "}",
    ]
    return program, sorted(set(dice.parts), key=lambda path: (path.count("."), path))
