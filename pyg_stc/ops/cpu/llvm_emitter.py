"""A ``Program`` as vector code for the CPU, which numba compiles, caches on disk and runs.

    for each row:
        for each run of 1,024 entries, so that a hub's rounding does not add up:
            for each entry: prefetch a later one
                for each head and vector of channels: the instructions, and their outputs
            add the run's totals to the row's

One thread owns each row, so the result does not depend on the number of threads.
"""

import hashlib
import math
from collections.abc import Iterator
from functools import cache, reduce
from pathlib import Path
from typing import Any

import numpy as np
import torch
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from torch import Tensor

from pyg_stc.ops.cpu import exponential, lanes, vector_math
from pyg_stc.ops.cpu.lanes import LONG, least, loop, padded, read_index, sum_each, sum_lanes
from pyg_stc.ops.cpu.memory import empty
from pyg_stc.ops.cpu.vector_math import VectorMath
from pyg_stc.ops.dtypes import cast
from pyg_stc.ops.formulas import programs
from pyg_stc.ops.formulas.programs import EDGE, HEAD, MAX, NUMBER, SUM, THIRD, Program
from pyg_stc.ops.kernels import Outputs, Tensors
from pyg_stc.ops.segments import Segments
from pyg_stc.ops.threads import SCALAR_COST, Array, RowKernel, c_function

_LINE_BYTES = 64
_VECTOR_BYTES = 64  # one register with AVX-512, and elsewhere two or four
_PARTIAL_SUMS = 8
_RUN = 1024
_AHEAD = 12  # entries between asking for a row and using it
_waiting: dict[int, tuple[Program, int, int]] = {}  # by digest, while numba compiles it


def run_program(
    program: Program, segments: Segments, inputs: Tensors, outputs: Outputs, dtype: torch.dtype
) -> list[Tensor]:
    inputs = program.read(inputs)
    like = torch.empty(0, dtype=dtype, device="cpu")
    read = [cast(x, dtype) if isinstance(x, Tensor) else like.new_full((1,), x) for x in inputs]
    results = [empty(*shape, like=like) for shape, _ in outputs]
    ptr, table = segments.ptr.contiguous(), segments.table.contiguous()
    addresses = [x.data_ptr() for x in (ptr, table, *read, *results)]
    address = _compile(program, dtype.itemsize, ptr.itemsize).address
    work = segments.num_entries * (program.heads * program.channels + SCALAR_COST)
    arguments = (address, segments.num_entries, np.array(addresses, np.uint64))
    _rows.run(work, ptr.numpy(), *arguments)
    return [cast(result, kind) for result, (_, kind) in zip(results, outputs, strict=True)]


@RowKernel
def _rows(start: int, stop: int, ptr: Array, args: Any) -> None:
    address, entries, arrays = args
    lanes.call_address(address, (np.int64(start), np.int64(stop), np.int64(entries)), (arrays,))


@cache
def _compile(program: Program, itemsize: int, index_size: int) -> Any:
    # numba would not notice a change in the other files that write the code.
    sources = [Path(str(x.__file__)).read_bytes() for x in (vector_math, exponential, lanes)]
    described = repr((program, itemsize, index_size, sources)).encode()
    digest = int(hashlib.sha256(described).hexdigest()[:15], 16)
    _waiting[digest] = program, itemsize, index_size

    def rows(start: int, stop: int, entries: int, arrays: Any) -> None:
        _emit(digest, start, stop, entries, arrays)

    rows.__qualname__ = f"rows_{digest:x}"  # its own symbol and cache file
    signature = types.void(*[types.int64] * 3, types.CPointer(types.uint64))
    return c_function(rows, signature)


@intrinsic(prefer_literal=True)
def _emit(_: Any, digest: Any, start: Any, stop: Any, entries: Any, arrays: Any) -> Any:
    def generate(context: Any, builder: Any, _: Any, args: Any) -> None:
        _ProgramWriter(builder, *_waiting[digest.literal_value], *args[3:]).emit(*args[1:3])

    return types.void(digest, start, stop, entries, arrays), generate


class _ProgramWriter:
    def __init__(
        self, b: Any, program: Program, itemsize: int, index_size: int, entries: Any, arrays: Any
    ) -> None:
        self.b, self.program, self.entries = b, program, entries
        self.number = ir.FloatType() if itemsize == 4 else ir.DoubleType()
        self.per_line = _LINE_BYTES // itemsize
        self.lanes, self.width = _VECTOR_BYTES // itemsize, program.heads * program.channels
        count = len(program.inputs)
        kinds = [ir.IntType(8 * index_size)] * 2 + [self.number] * (count + len(program.outputs))
        self.ptr, self.table, *tensors = (
            b.inttoptr(b.load(b.gep(arrays, [LONG(at)])), kind.as_pointer())
            for at, kind in enumerate(kinds)
        )
        pairs = zip(program.inputs, tensors[:count], strict=True)
        self.inputs = {at: (place, array) for (at, place), array in pairs}
        pairs = zip(program.outputs, tensors[count:], strict=True)
        self.outputs = [(at, kind, array, self._room(kind)) for (at, kind), array in pairs]
        self.by_row = [output for output in self.outputs if output[1] in (SUM, MAX)]

    def emit(self, start: Any, stop: Any) -> None:
        b = self.b
        with loop(b, start, stop) as row:
            begin, end = (read_index(b, self.ptr, b.add(row, LONG(i))) for i in (0, 1))
            is_empty = b.icmp_signed("==", begin, end)  # its one run writes its zeros
            with loop(b, begin, b.select(is_empty, b.add(begin, LONG(1)), end), _RUN) as first:
                for channel, vector in self._vectors(self.width):
                    for _, kind, _, total in self.by_row:
                        zero = VectorMath(b, vector).every(0)
                        lowest = VectorMath(b, vector).every(-math.inf if kind == MAX else 0)
                        self._store(b.select(is_empty, zero, lowest), total, channel)
                with loop(b, first, least(b, b.add(first, LONG(_RUN)), end)) as slot:
                    self._entry(row, slot)
                self._write_totals(row, b.icmp_signed(">", first, begin))

    def _entry(self, row: Any, slot: Any) -> None:
        b, heads = self.b, self.program.heads
        self._prefetch(slot)
        starts = self._starts(slot) | {programs.SHARED: LONG(0)}
        starts[programs.ROW] = b.mul(row, LONG(self.width))
        together = 4 if heads % 4 == 0 and self.program.channels <= self.lanes else 1
        with loop(b, 0, heads, together) as first:
            dots = [self._head(b.add(first, LONG(at)), starts) for at in range(together)]
            arrays = [array for _, kind, array, _ in self.outputs if kind == HEAD]
            for array, vectors in zip(arrays, zip(*dots, strict=True), strict=True):
                sums = sum_each(b, list(vectors)) if together > 1 else sum_lanes(b, vectors[0])
                self._store(sums, array, b.add(starts[HEAD], first))

    def _head(self, head: Any, starts: dict[str, Any]) -> list[Any]:
        """Returns, for each output that is summed within a head, a vector of partial sums."""
        b, channels = self.b, self.program.channels
        scalars = {
            at: b.load(b.gep(array, [b.add(starts[HEAD], head) if place == HEAD else LONG(0)]))
            for at, (place, array) in self.inputs.items()
            if place in (HEAD, NUMBER)
        }
        partial = ir.VectorType(self.number, _PARTIAL_SUMS)
        dots = [total for _, kind, _, total in self.outputs if kind == HEAD]
        for total in dots:
            self._store(partial(None), total, LONG(0))  # as in torch, a sum of -0s is then +0
        for offset, vector in self._vectors(channels):
            channel = b.add(b.mul(head, LONG(channels)), offset)
            values = self._compute(vector, starts, channel, scalars)
            for at, kind, array, total in self.outputs:
                if kind == EDGE:
                    self._store(values[at], array, b.add(starts[EDGE], channel))
                elif kind == HEAD:
                    self._merge(SUM, self._folded(values[at]), total, LONG(0))
                else:
                    self._merge(kind, values[at], total, channel)
        return [self._load(partial, total, LONG(0)) for total in dots]

    def _folded(self, value: Any) -> Any:
        """A vector of any length as a few partial sums."""
        starts = range(0, value.type.count, _PARTIAL_SUMS)
        return reduce(self.b.fadd, [padded(self.b, value, at, _PARTIAL_SUMS) for at in starts])

    def _compute(self, vector: Any, starts: Any, channel: Any, scalars: Any) -> dict[int, Any]:
        b, math_, values = self.b, VectorMath(self.b, vector), {}
        for position, (name, *arguments) in self.program.instructions:
            if name == "constant":
                values[position] = math_.every(float(arguments[0]))
            elif name != "input":
                values[position] = math_.emit(name, *(values[at] for at in arguments))
            elif arguments[0] in scalars:
                values[position] = lanes.spread(b, scalars[arguments[0]], vector(None))
            else:
                place, array = self.inputs[arguments[0]]
                values[position] = self._load(vector, array, b.add(starts[place], channel))
        return values

    def _write_totals(self, row: Any, resumes: Any) -> None:
        b = self.b
        for channel, vector in self._vectors(self.width):
            offset = b.add(b.mul(row, LONG(self.width)), channel)
            for _, kind, array, total in self.by_row:
                with b.if_then(resumes, likely=False):
                    self._merge(kind, self._load(vector, array, offset), total, channel)
                self._store(self._load(vector, total, channel), array, offset)

    def _merge(self, kind: str, value: Any, total: Any, offset: Any) -> None:
        b, old = self.b, self._load(value.type, total, offset)
        if kind == MAX:  # a NaN wins, and stays
            larger = b.select(b.fcmp_ordered(">", value, old), value, old)
            new = b.select(b.fcmp_unordered("uno", value, value), value, larger)
        else:
            new = b.fadd(old, value)
        self._store(new, total, offset)

    def _prefetch(self, slot: Any) -> None:
        b = self.b
        last = b.sub(self.entries, LONG(1))
        starts = self._starts(least(b, b.add(slot, LONG(_AHEAD)), last))
        written = [(kind, array) for _, kind, array, _ in self.outputs]
        for place, array in (*self.inputs.values(), *written):
            if place in starts:
                width = self.program.heads if place == HEAD else min(self.width, 32 * self.per_line)
                for offset in range(0, width, self.per_line):
                    lanes.emit_prefetch(b, b.gep(array, [b.add(starts[place], LONG(offset))]))

    def _starts(self, slot: Any) -> dict[str, Any]:
        """Where the slot's rows begin, in each kind of tensor that is not read in order."""
        b, neighbor = self.b, read_index(self.b, self.table, slot)
        entry = read_index(b, self.table, b.add(slot, b.mul(self.entries, LONG(2))))
        rows = {programs.NEIGHBOR: neighbor, EDGE: entry}
        if any(place == THIRD for _, place in self.program.inputs):
            rows[THIRD] = read_index(b, self.table, b.add(slot, b.mul(self.entries, LONG(3))))
        starts = {place: b.mul(row, LONG(self.width)) for place, row in rows.items()}
        return starts | {HEAD: b.mul(entry, LONG(self.program.heads))}

    def _vectors(self, count: int) -> Iterator[tuple[Any, Any]]:
        """The offset and type of each vector that covers ``count`` numbers."""
        whole = count - count % self.lanes
        if whole:
            with loop(self.b, 0, whole, self.lanes) as offset:
                yield offset, ir.VectorType(self.number, self.lanes)
        if count > whole:
            yield LONG(whole), ir.VectorType(self.number, count - whole)

    def _room(self, kind: str) -> Any:
        """Stack memory for an output's running totals."""
        size = self.width if kind in (SUM, MAX) else _PARTIAL_SUMS
        room = cgutils.alloca_once(self.b, ir.ArrayType(self.number, size))
        room.align = _LINE_BYTES
        return self.b.bitcast(room, self.number.as_pointer())

    def _load(self, vector: Any, array: Any, offset: Any) -> Any:
        address = self.b.bitcast(self.b.gep(array, [offset]), vector.as_pointer())
        return self.b.load(address, align=1)

    def _store(self, value: Any, array: Any, offset: Any) -> None:
        address = self.b.bitcast(self.b.gep(array, [offset]), value.type.as_pointer())
        self.b.store(value, address, align=1)
