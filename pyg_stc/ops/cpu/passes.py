"""The passes that make up the softmax kernels. An absent array has no rows.

A pass loops over entries and adds into their rows, since a loop per short row would mispredict at
each row's end. So it serves unsorted entries too. It takes ``slots``: a range, and for each slot
its row, its place in the per-entry arrays (``None`` for the slot itself), its neighbour, and its
place in the caller's order (``None`` if not needed). Its last argument has a column for each head.

The functions that define passes run while a kernel compiles, and write their code into it.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from pyg_stc.ops.cpu.dropout import is_kept
from pyg_stc.ops.cpu.lanes import LONG, least, loop, read_index
from pyg_stc.ops.cpu.vectors import Vector, View
from pyg_stc.ops.threads import Array, inlined

_AHEAD = 32  # slots between asking for an entry's numbers and using them
_WIDTHS = (1, 4, 8)  # numbers of heads that get a loop of their own
_BATCH = 4096  # numbers in a batch of rows, so that all passes over it stay in the first cache


@inlined
def end_of_batch(ptr: Array, start: int, stop: int, heads: int) -> int:
    """Where the batch of rows that begins at ``start`` ends. Unsorted entries are one batch."""
    if not len(ptr):
        return stop
    end, limit = start + 1, np.int64(ptr[start]) + _BATCH // max(heads, 1)
    while end < stop and ptr[end + 1] <= limit:
        end += 1
    return end


class Place(NamedTuple):
    """The flat offsets of a slot's entry, row and neighbour, and of the caller's entry."""

    entry: Any
    row: Any
    neighbor: Any
    given: Any


class _Array(NamedTuple):
    data: Any
    shape: Any
    is_present: Any


class _Loops:
    """Writes the loops of one pass. ``values`` are its ``slots``, and then its other arguments."""

    def __init__(self, context: Any, builder: Any, kinds: Any, values: Any) -> None:
        def unpacked(kind: Any, value: Any) -> Any:
            if isinstance(kind, types.BaseTuple):
                return [*map(unpacked, kind, cgutils.unpack_tuple(builder, value))]
            if not isinstance(kind, types.Array):
                return None if kind == types.none else value
            array = context.make_array(kind)(context, builder, value)
            shape = cgutils.unpack_tuple(builder, array.shape)
            return _Array(array.data, shape, builder.icmp_signed("!=", shape[0], LONG(0)))

        self.b = builder
        (self.first, self.last, *self.indices), *self.args = unpacked(kinds, values)
        self.heads = self.args[-1].shape[1]

    def over_slots(self, step: Callable[..., None], widths: Sequence[int] = _WIDTHS) -> None:
        b = self.b
        if not widths:
            with loop(b, self.first, self.last) as slot:
                for head, views in self._vectors(LONG(0), self.heads, 8):
                    step(*self._places(slot, self.heads, head), *views)
            return
        width, *others = widths
        with b.if_else(b.icmp_signed("==", self.heads, LONG(width))) as (fits, otherwise):
            with fits, loop(b, self.first, self.last) as slot:
                step(*self._places(slot, LONG(width), LONG(0)), *self._views(width, self.args))
            with otherwise:
                self.over_slots(step, others)

    def over_numbers(self, step: Callable[..., None]) -> None:
        first, last = (self.b.mul(slot, self.heads) for slot in (self.first, self.last))
        for offset, views in self._vectors(first, last, 16):
            step(offset, *views)

    def _vectors(self, start: Any, stop: Any, count: int) -> Iterator[tuple[Any, list[Any]]]:
        """``count`` numbers at a time, a power of two, and then the rest one by one."""
        whole = self.b.sub(stop, self.b.and_(self.b.sub(stop, start), LONG(count - 1)))
        for first, last, width in (start, whole, count), (whole, stop, 1):
            with loop(self.b, first, last, width) as offset:
                yield offset, self._views(width, self.args)

    def _views(self, width: int, x: Any) -> Any:
        if isinstance(x, _Array):
            return View(self.b, x.data, x.is_present, width)
        return [self._views(width, part) for part in x] if isinstance(x, list) else x

    def _places(self, slot: Any, heads: Any, head: Any) -> tuple[Place, Place]:
        b, (row, entry, neighbor, order) = self.b, self.indices

        def place(slot: Any) -> Place:
            at = slot if entry is None else read_index(b, entry.data, slot)
            other = LONG(0) if neighbor is None else read_index(b, neighbor.data, slot)
            given = at if order is None else read_index(b, order.data, slot)
            rows = at, read_index(b, row.data, slot), other, given
            return Place(*(b.add(b.mul(x, heads), head) for x in rows))

        last = b.sub(row.shape[0], LONG(1))
        return place(slot), place(least(b, b.add(slot, LONG(_AHEAD)), last))


def _pass(loops: Callable[[_Loops, Any], None], step: Callable[..., None]) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        loops(_Loops(context, builder, signature.args[0], args[0]), step)

    return intrinsic(lambda _, *args: (types.void(types.StarArgTuple.from_types(args)), generate))


# Makes ``step(at, ahead, *args)`` a pass that kernels call with ``(slots, *args)``. ``ahead`` is
# the place of a later slot, which a pass that first reads it prefetches.
_for_each_slot = partial(_pass, _Loops.over_slots)
# The same for ``step(offset, *args)``, where slots are their own places and vectors span entries.
_for_each_number = partial(_pass, _Loops.over_numbers)


def _pair_score(at: Place, source: View, target: View) -> Vector:
    score = source.zero.replaced_if(source.is_present, lambda: source[at.neighbor])
    return score.replaced_if(target.is_present, lambda: score + target[at.row])


def _logit(at: Place, ahead: Place, source: View, target: View, edge: View, slope: Any) -> Vector:
    def with_edge() -> Vector:
        edge.prefetch(ahead.given)
        return logit + edge[at.given]

    score = _pair_score(at, source, target)
    logit = score * score.one_if_positive(slope)
    return logit.replaced_if(edge.is_present, with_edge)


@_for_each_slot
def find_peaks(at: Place, ahead: Place, scores: Any, peak: View, weight: View) -> None:
    """Writes the logits to ``weight``."""
    logit, source = _logit(at, ahead, *scores), scores[0]
    weight.prefetch(ahead.entry)
    with source.if_present():
        source.prefetch(ahead.neighbor)
    weight[at.entry] = logit
    peak[at.row] = logit.maximum(peak[at.row])


@_for_each_slot
def sum_shares(at: Place, _: Place, peak: View, total: View, weight: View) -> None:
    weight[at.entry] = share = (weight[at.entry] - peak[at.row]).exp()
    total[at.row] += share


@_for_each_slot
def subtract_peaks(at: Place, _: Place, peak: View, weight: View) -> None:
    weight[at.entry] -= peak[at.row]


@_for_each_slot
def write_shifted_logits(at: Place, ahead: Place, scores: Any, peak: View, weight: View) -> None:
    logit, target = _logit(at, ahead, *scores), scores[1]
    peak.prefetch(ahead.row)
    with target.if_present():
        target.prefetch(ahead.row)
    weight[at.entry] = logit - peak[at.row]


@_for_each_number
def exponentiate(offset: Any, weight: View) -> None:
    weight[offset] = weight[offset].exp()


@_for_each_slot
def sum_values(at: Place, _: Place, values: View, total: View) -> None:
    total[at.row] += values[at.entry]


@_for_each_slot
def fetch(at: Place, _: Place, *arrays: View) -> None:
    """Asks for entries that lie in no order, all at once."""
    for array in arrays:
        array.prefetch(at.entry)


@_for_each_slot
def rescale(at: Place, ahead: Place, scale: View, weight: View) -> None:
    scale.prefetch(ahead.row)
    weight[at.entry] *= scale[at.row]


@_for_each_slot
def sum_products(at: Place, ahead: Place, grad: View, weight: View, expected: View) -> None:
    expected.prefetch(ahead.row)
    expected[at.row] += grad[at.entry] * weight[at.entry]


@_for_each_slot
def drop(at: Place, _: Place, weight: View, dropout: Any, kept: View) -> None:
    (seed, threshold, scale), zero = dropout, kept.zero
    mask = is_kept(kept.b, zero.value.type.count, at.given, seed, threshold)
    kept[at.entry] = weight[at.entry] * (zero.one_if(mask, zero) * scale)


@_for_each_slot
def write_gradients(
    at: Place, _: Place, grad: View, weight: View, expected: View, grad_logit: View
) -> None:
    grad_logit[at.entry] = weight[at.entry] * (grad[at.entry] - expected[at.row])


@_for_each_slot
def write_log_gradients(
    at: Place, _: Place, grad: View, log_weight: View, total: View, grad_logit: View
) -> None:
    grad_logit[at.entry] = grad[at.entry] - log_weight[at.entry].exp() * total[at.row]


@_for_each_slot
def write_log_weights(
    at: Place, _: Place, logit: View, peak: View, log_total: View, out: View
) -> None:
    out[at.entry] = logit[at.entry] - peak[at.row] - log_total[at.row]


@_for_each_slot
def sum_gradients(
    at: Place, ahead: Place, scores: Any, per_entry: Any, sums: Any, expected: View
) -> None:
    """``kept`` are the weights after dropout."""
    (source, target, _, slope), (dots, weight, kept) = scores, per_entry
    by_source, by_target, by_entry = sums
    expected.prefetch(ahead.row)
    change = kept[at.entry] * dots[at.entry] - weight[at.entry] * expected[at.row]
    with by_entry.if_present():
        by_entry.prefetch(ahead.given)
        by_entry[at.given] = change
    change *= _pair_score(at, source, target).one_if_positive(slope)
    with source.if_present():
        by_source[at.neighbor] += change
    with target.if_present():
        target.prefetch(ahead.row)
        by_target.prefetch(ahead.row)
        by_target[at.row] += change


@inlined
def fill(array: Array, start: int, stop: int, number: Any) -> None:
    flat = array.flat
    for i in range(start * array.shape[1], stop * array.shape[1]):
        flat[i] = number
