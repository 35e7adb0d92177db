"""Element types, which the extension numbers, and their names elsewhere."""

from . import _native

# Each element type's name in PyTorch and NumPy, its code in the array interface, and its name in safetensors.
FOREIGN_TYPES = {
    "bool": ("bool", "b1", "BOOL"),
    "i8": ("int8", "i1", "I8"),
    "i16": ("int16", "i2", "I16"),
    "i32": ("int32", "i4", "I32"),
    "i64": ("int64", "i8", "I64"),
    "u8": ("uint8", "u1", "U8"),
    "u16": ("uint16", "u2", "U16"),
    "u32": ("uint32", "u4", "U32"),
    "u64": ("uint64", "u8", "U64"),
    "f16": ("float16", "f2", "F16"),
    "bf16": ("bfloat16", None, "BF16"),
    "f32": ("float32", "f4", "F32"),
    "f64": ("float64", "f8", "F64"),
    "e4m3": ("float8_e4m3fn", None, "F8_E4M3"),
    "e5m2": ("float8_e5m2", None, "F8_E5M2"),
    "e8m0": ("float8_e8m0fnu", None, "F8_E8M0"),
    "e2m1": ("float4_e2m1fn", None, "F4"),
    "e2m1x2": ("float4_e2m1fn_x2", None, "F4"),
}
TYPES = _native.types()
DTYPE_NAMES = [FOREIGN_TYPES[name][0] for name, _ in TYPES]
SAFETENSORS_NAMES = [FOREIGN_TYPES[name][2] for name, _ in TYPES]
TYPE_BY_DTYPE = {name: number for number, name in enumerate(DTYPE_NAMES)}
TYPE_BY_CODE = {FOREIGN_TYPES[name][1]: number for number, (name, _) in enumerate(TYPES)}


def dtype_number(dtype: object) -> int | None:
    """The number of a PyTorch or NumPy dtype, or of a NumPy or JAX scalar class."""
    return TYPE_BY_DTYPE.get(dtype.__name__ if isinstance(dtype, type) else str(dtype).removeprefix("torch."))


def type_named(dtype: object) -> str | None:
    """The language's name for a dtype."""
    number = dtype_number(dtype)
    return None if number is None else TYPES[number][0]
