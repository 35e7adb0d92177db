"""Writes bytecode by hand, for what cuTile's Python cannot say: rare operations, and files that are wrong."""

I1, I8, I16, I32, I64, F16, BF16, F32, TF32, F64 = range(10)
POINTER, TILE, FUNCTION, TOKEN, I4 = 12, 13, 16, 17, 22
BROADCAST, BREAK, CONSTANT, IF, IOTA, LOAD_PTR, LOOP = 11, 10, 16, 50, 58, 61, 65
OFFSET, RESHAPE, RETURN, STORE_PTR, YIELD = 81, 91, 92, 101, 109


def varints(*numbers):
    out = bytearray()
    for number in numbers:
        while number >= 0x80:
            out.append(number & 0x7F | 0x80)
            number >>= 7
        out.append(number)
    return bytes(out)


def table(entries, width):
    head, offset = varints(len(entries)), 0
    head += b"\xcb" * (-len(head) % width)
    for entry in entries:
        head += offset.to_bytes(width, "little")
        offset += len(entry)
    return head + b"".join(entries)


class Assembler:
    """One entry, `k`, whose parameters are pointers to the given kinds of number. Types and values are numbers."""

    def __init__(self, *pointees, minor=5):
        self.minor, self.types, self.constants, self.body = minor, [], [], bytearray()
        self.pointees, self.values, self.strings = pointees, len(pointees), [b"k"]

    def type(self, encoded):
        if encoded not in self.types:
            self.types.append(encoded)
        return self.types.index(encoded)

    def tile(self, tag, *shape, pointers=False):
        element = self.type(varints(tag))
        if pointers:
            element = self.type(varints(POINTER, *[0] * (self.minor >= 4), element))
        return self.type(varints(TILE, element, len(shape)) + b"".join(n.to_bytes(8, "little") for n in shape))

    def emit(self, *fields, results=1):
        self.body += varints(*fields)
        self.values += results
        return self.values - results

    def constant(self, type, data):
        self.constants.append(varints(len(data)) + data)
        return self.emit(CONSTANT, type, len(self.constants) - 1)

    def pointers(self, parameter, count):
        tag = self.pointees[parameter]
        one = self.emit(RESHAPE, self.tile(tag, 1, pointers=True), parameter)
        many = self.emit(BROADCAST, self.tile(tag, count, pointers=True), one)
        return self.emit(OFFSET, self.tile(tag, count, pointers=True), many, self.emit(IOTA, self.tile(I32, count)))

    def load(self, parameter, count):
        types = self.tile(self.pointees[parameter], count), self.type(varints(TOKEN))
        return self.emit(LOAD_PTR, *types, 0, 0, self.pointers(parameter, count), results=2)

    def store(self, parameter, count, value):
        self.emit(STORE_PTR, self.type(varints(TOKEN)), 0, 0, self.pointers(parameter, count), value)

    def save(self, path):
        parameters = [self.tile(tag, pointers=True) for tag in self.pointees]
        signature = self.type(varints(FUNCTION, len(parameters), *parameters, 0))
        body = self.body + varints(RETURN, 0, 0)
        attributes = varints(11, 0, 6, 0) if self.minor >= 5 else b""
        function = varints(1, 0, signature, 2, 0) + attributes + varints(len(body)) + body
        sections = {2: function, 4: table(self.constants, 8), 5: table(self.types, 4), 1: table(self.strings, 4)}
        out = b"\x7fTileIR\0" + bytes([13, self.minor, 0, 0])
        for number, section in sections.items():
            out += bytes([number | 0x80]) + varints(len(section), 8)
            out += b"\xcb" * (-len(out) % 8) + section
        path.write_bytes(out + b"\0")
        return path
