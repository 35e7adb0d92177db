#!/usr/bin/env python3
"""Writes the .tilebc files of this folder from kernels.py. It needs cuda-tile 1.9 or later, which the tests do not."""

import os
from pathlib import Path

import cuda.tile as ct
import kernels
from cuda.tile._bytecode.debug_info import DebugAttrTable
from cuda.tile.compilation import (
    ArrayConstraint,
    CallingConvention,
    DataclassConstraint,
    KernelSignature,
    ListConstraint,
    ScalarConstraint,
    export_kernel,
)

f16, f32, i32, u32, i64 = ct.float16, ct.float32, ct.int32, ct.uint32, ct.int64
INT, FLOAT = ScalarConstraint(i32), ScalarConstraint(f32)


def array(dtype, rank, **more):
    plain = {"index_dtype": i32, "may_alias_internally": False, "stride_constant": [None] * (rank - 1) + [1]}
    return ArrayConstraint(dtype, rank, stride_lower_bound_incl=0, alias_groups=[], **plain | more)


def aligned(dtype, rank):
    return array(dtype, rank, base_addr_divisible_by=16, stride_divisible_by=[8] * (rank - 1) + [1])


def listed(item):
    return ListConstraint(item, alias_groups=[], elements_may_alias=False)


SIGNATURES = {
    "saxpy": [array(f32, 1), array(f32, 1), FLOAT],
    "matmul": [aligned(f16, 2), aligned(f16, 2), aligned(f32, 2)],
    "matmul_by_pointers": [aligned(f16, 2), aligned(f16, 2), aligned(f32, 2)],
    "grouped_matmul": [aligned(f16, 2), aligned(f16, 3), array(i32, 1), aligned(f32, 2)],
    "gathered_matmul": [aligned(f16, 2), array(i32, 1), aligned(f16, 2), aligned(f32, 2)],
    "attention": [aligned(f16, 3)] * 4 + [FLOAT],
    "lookup": [array(f32, 2, stride_constant=None), array(i32, 1), array(f32, 2, index_dtype=i64), INT],
    "slices": [array(f32, 2), array(f32, 2), INT, INT],
    "views": [array(i32, 3), array(i32, 2)],
    "raw_memory": [array(i32, 2), array(i32, 1)],
    "ping_pong": [array(i32, 1), array(i32, 1), INT],
    "jumps": [array(i32, 1), array(i32, 2)],
    "block_ids": [array(i32, 1)],
    "atomics": [array(u32, 1), array(i32, 1), array(u32, 1), array(i32, 1), array(i32, 1)],
    "integers": [array(i32, 1), array(i32, 1), array(i64, 2), array(u32, 1), array(u32, 1), array(i64, 2)],
    "tiles": [array(i32, 2), array(i32, 2), INT],
    "lists": [listed(array(i32, 2)), listed(array(i32, 2, stride_constant=None)), array(i32, 1)],
    "item_stride": [listed(array(i32, 2))],
    "narrow_floats": [array(f32, 1), array(f32, 1), array(ct.uint8, 1)],
    "scaled_matmul": [array(ct.float8_e4m3fn, 2)] * 2 + [array(ct.uint8, 2), array(f32, 2)],
    "debugging": [array(f32, 1)],
    "seven_axes": [array(i32, 7), array(i32, 1)],
    "too_many_axes": [array(f32, 1)],
    "only_gathers": [array(f32, 1), INT, INT, array(f32, 1)],
    "nested_arguments": [
        DataclassConstraint(kernels.Pair, [array(f32, 1, shape_constant=[4]), FLOAT]),
        (array(f32, 1, may_alias_internally=True), (ScalarConstraint(ct.bool_), INT)),
        *("_K_z é", kernels.Sign.KEEP_IT, None, -2.5),
    ],
}


def export(file, name, version="13.5", symbol=None, signatures=None, **options):
    signatures = [
        KernelSignature(each, CallingConvention.cutile_python_v3(), symbol) for each in signatures or [SIGNATURES[name]]
    ]
    path = Path(__file__).with_name(f"{file}.tilebc")
    export_kernel(
        getattr(kernels, name), signatures, path, output_format="tileir_bytecode", bytecode_version=version, **options
    )


def leave_out_folders():
    """The files then name their source relative to themselves, and are the same wherever they are made."""
    file, loc = DebugAttrTable.file, DebugAttrTable.loc
    DebugAttrTable.file = lambda table, name, folder: file(table, name, "")
    DebugAttrTable.loc = lambda table, scope, path, *place: loc(table, scope, os.path.basename(path), *place)


if __name__ == "__main__":
    leave_out_folders()
    for name in SIGNATURES:
        export(name, name, symbol="gathers" if name == "only_gathers" else None)
    export("slices-13.3", "slices", "13.3")
    export("slices-13.4", "slices", "13.4")
    export(
        "attention-one-head", "attention", signatures=[[array(f16, 3, shape_constant=[1, None, None])] * 4 + [FLOAT]]
    )
    export("lookup-renamed", "lookup", symbol="my.lookup")
    export(
        "saxpy-stripped",
        "saxpy",
        debug_info="none",
        signatures=[SIGNATURES["saxpy"], [array(ct.float64, 1)] * 2 + [FLOAT]],
    )
