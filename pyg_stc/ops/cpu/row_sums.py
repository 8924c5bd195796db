"""Emits the LLVM code of the weighted sum for one number of heads and channels.

With the widths fixed, a row's running sums stay in vector registers, and no loop over channels is
left to mispredict. A row too wide for the registers takes several passes over a run of entries.
"""

from typing import Any, NamedTuple

from llvmlite import ir
from numba.core import cgutils

from pyg_stc.ops.cpu import lanes
from pyg_stc.ops.cpu.lanes import LONG, least, loop, padded, pick, read_index, spread

_VECTOR_BYTES = 32
_REGISTERS = 13  # for sums; x86 has three more, for a weight, a value and a dot product
_RUN = 16  # entries whose values stay in the first cache for all passes
_HUB_RUN = 1024  # a longer row is summed in runs of this many, or rounding would add up
_LINE_BYTES = 64


class Pointers(NamedTuple):
    ptr: Any
    neighbor: Any
    entry: Any
    value: Any
    weight: Any
    row_value: Any
    out: Any
    dots: Any


class _Sweep(NamedTuple):
    """Entries ``first:last`` of a row, for some channels of some heads."""

    row: Any
    first: Any
    last: Any
    resume: Any  # whether earlier entries of the row are already in its sums
    head: Any
    heads: int
    channel: Any
    channels: int


class RowSums:
    """``ahead_limit`` is the last slot that may be prefetched, or 0 for no prefetching."""

    def __init__(
        self, builder: Any, arrays: Pointers, permuted: Any, ahead_limit: Any, *, heads: int,
        channels: int, itemsize: int, with_dots: bool,
    ) -> None:  # fmt: skip
        self.b, self.arrays = builder, arrays
        self.permuted, self.ahead_limit = permuted, ahead_limit
        self.heads, self.channels, self.with_dots = heads, channels, with_dots
        self.number = ir.FloatType() if itemsize == 4 else ir.DoubleType()
        self.itemsize, self.lanes = itemsize, _VECTOR_BYTES // itemsize
        self.zero = ir.VectorType(self.number, self.lanes)(None)

    def emit(self, start: Any, stop: Any) -> None:
        b, vectors = self.b, max(-(-self.channels // self.lanes), 1)
        fitting = [n for n in range(1, _REGISTERS // vectors + 1) if self.heads % n == 0]
        together, blocks = max(fitting, default=1), -(-vectors // _REGISTERS)
        block = -(-vectors // blocks) * self.lanes
        whole = max(self.channels - 1, 0) // block * block
        usual_run = LONG(_RUN if blocks > 1 or together < self.heads else _HUB_RUN)
        with loop(b, start, stop) as row:
            begin, end = (read_index(b, self.arrays.ptr, b.add(row, LONG(i))) for i in (0, 1))
            is_hub = b.icmp_signed(">", b.sub(end, begin), LONG(_HUB_RUN))
            run = b.select(is_hub, LONG(_HUB_RUN), usual_run)
            # An empty row has one run too, which writes its zeros.
            until = b.select(b.icmp_signed(">", end, begin), end, b.add(begin, LONG(1)))
            with loop(b, begin, until, run) as first:
                entries = (row, first, least(b, b.add(first, run), end))
                resume = b.icmp_signed(">", first, begin)
                with loop(b, 0, self.heads, together) as head:
                    if whole:
                        with loop(b, 0, whole, block) as channel:
                            self._sweep(_Sweep(*entries, resume, head, 1, channel, block))
                    rest = self.channels - whole
                    self._sweep(_Sweep(*entries, resume, head, together, LONG(whole), rest))

    def _sweep(self, part: _Sweep) -> None:
        b, arrays = self.b, self.arrays
        own = self._offset(part.row, part)
        pieces = [
            (head, head * self.channels + channel, min(self.lanes, part.channels - channel))
            for head in range(part.heads)
            for channel in range(0, part.channels, self.lanes)
        ]
        sums = [cgutils.alloca_once_value(b, self.zero) for _ in pieces]
        with loop(b, part.first, part.last) as slot:
            self._prefetch(slot, part)
            source = self._offset(read_index(b, arrays.neighbor, slot), part)
            place = self._place(slot, part)
            shares = [
                spread(b, b.load(b.gep(arrays.weight, [b.add(place, LONG(head))])), self.zero)
                for head in range(part.heads)
            ]
            dots = [self.zero] * part.heads
            for total, (head, at, width) in zip(sums, pieces, strict=True):
                values = self._load(arrays.value, source, at, width)
                b.store(self._add_product(b.load(total), shares[head], values), total)
                if self.with_dots:
                    row_values = self._load(arrays.row_value, own, at, width)
                    dots[head] = self._add_product(dots[head], row_values, values)
            in_fours = part.heads // 4 * 4 if self.with_dots else 0
            for head in range(0, in_fours, 4):  # several heads at once have all their channels
                four = lanes.sum_each(b, dots[head : head + 4])
                b.store(four, self._address(arrays.dots, place, head, four.type), align=1)
            for head in range(in_fours, part.heads * self.with_dots):
                self._add_dot(b.gep(arrays.dots, [b.add(place, LONG(head))]), dots[head], part)
        with b.if_then(part.resume):
            for total, (_, at, width) in zip(sums, pieces, strict=True):
                b.store(b.fadd(b.load(total), self._load(arrays.out, own, at, width)), total)
        for total, (_, at, width) in zip(sums, pieces, strict=True):
            kept = pick(b, b.load(total), [*range(width)])
            b.store(kept, self._address(arrays.out, own, at, kept.type), align=1)

    def _add_dot(self, address: Any, partial_sums: Any, part: _Sweep) -> None:
        b, dot = self.b, lanes.sum_lanes(self.b, partial_sums)
        if part.channels < self.channels:
            later = b.icmp_signed(">", part.channel, LONG(0))
            dot = b.select(later, b.fadd(b.load(address), dot), dot)
        b.store(dot, address)

    def _prefetch(self, slot: Any, part: _Sweep) -> None:
        b, arrays = self.b, self.arrays
        with b.if_then(b.icmp_signed(">", self.ahead_limit, LONG(0))):
            coming = least(b, b.add(slot, LONG(_RUN)), self.ahead_limit)
            source = self._offset(read_index(b, arrays.neighbor, coming), part)
            for at in range(0, part.heads * part.channels, _LINE_BYTES // self.itemsize):
                self._fetch(arrays.value, source, at)
            with b.if_then(self.permuted):
                place = self._place(coming, part)
                for array in (arrays.weight, arrays.dots)[: 1 + self.with_dots]:
                    self._fetch(array, place, 0)

    def _fetch(self, array: Any, offset: Any, at: int) -> None:
        lanes.emit_prefetch(self.b, self._address(array, offset, at, self.number))

    def _offset(self, row: Any, part: _Sweep) -> Any:
        head = self.b.add(self.b.mul(row, LONG(self.heads)), part.head)
        return self.b.add(self.b.mul(head, LONG(self.channels)), part.channel)

    def _place(self, slot: Any, part: _Sweep) -> Any:
        entry = self.b.select(self.permuted, read_index(self.b, self.arrays.entry, slot), slot)
        return self.b.add(self.b.mul(entry, LONG(self.heads)), part.head)

    def _address(self, array: Any, offset: Any, at: int, kind: Any) -> Any:
        return self.b.bitcast(self.b.gep(array, [self.b.add(offset, LONG(at))]), kind.as_pointer())

    def _load(self, array: Any, offset: Any, at: int, width: int) -> Any:
        """``width`` numbers, and zeros in the other lanes."""
        kind = ir.VectorType(self.number, width)
        loaded = self.b.load(self._address(array, offset, at, kind), align=1)
        return padded(self.b, loaded, 0, self.lanes)

    def _add_product(self, total: Any, left: Any, right: Any) -> Any:
        return self.b.fadd(total, self.b.fmul(left, right, flags=["contract"]), flags=["contract"])
