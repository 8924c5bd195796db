"""A ``Program`` as the source of a Triton kernel, which Triton compiles and caches on disk.

The kernel divides its work as the hand-written ones do: see ``ops/cuda/spans.py``.
"""

import hashlib
import linecache
from functools import cache
from typing import Any

import jinja2
import torch
import triton
import triton.language as tl

from pyg_stc.ops.cuda import spans
from pyg_stc.ops.formulas.programs import MAX, SUM, Program

_INSTRUCTIONS = {
    "add": "{} + {}", "sub": "{} - {}", "mul": "{} * {}", "div": "{} / {}",
    "gt": "{} > {}", "ge": "{} >= {}", "eq": "{} == {}", "where": "tl.where({}, {}, {})",
    "abs": "tl.abs({})", "sqrt": "tl.sqrt({})", "exp": "tl.exp({})", "log": "tl.log({})",
    "erf": "tl.erf({})",
}  # fmt: skip
_KERNEL = """\
@triton.jit(do_not_specialize=["num_entries", "num_items", "heads"])
def generated(
    ptr, table, num_entries, num_items, heads,
{% for at, place in inputs %}
    input{{at}}{{": tl.float64" if place == "number"}},
{% endfor %}
{% for n, _, _ in outputs %}
    out{{n}}, partial{{n}},
{% endfor %}
    CHANNELS: tl.constexpr, CHUNKS: tl.constexpr, ENTRIES: tl.constexpr, ROWS: tl.constexpr,
    HEADS: tl.constexpr, BLOCK: tl.constexpr,
):
    item, head = locate(tl.program_id(0), heads, ROWS, HEADS)
    row, start, length, end = span(ptr, table, num_entries, item, item < num_items, CHUNKS)
    live = (item < num_items) & (head < heads)
{% for at, place in inputs %}
  {% if place == "number" %}
    x{{at}} = tl.full((), input{{at}}, tl.float64).to({{dtype}})
  {% elif place == "shared" %}
    x{{at}} = load_vectors(input{{at}}, head, head < heads, CHANNELS, BLOCK).to({{dtype}})
  {% elif place == "row" %}
    x{{at}} = load_vectors(input{{at}}, row * heads + head, live, CHANNELS, BLOCK).to({{dtype}})
  {% endif %}
{% endfor %}
{% for n, _, kind in by_row %}
    total{{n}} = tl.full((1, ROWS, HEADS, BLOCK), {{lowest[kind]}}, {{dtype}})
{% endfor %}
    for done in range(0, tl.max(length), ENTRIES):
        step = steps(done, ENTRIES)
        neighbor, entry = read_entries(table, num_entries, start + step, step < length)
        at, mask = entry * heads + head, (step < length) & live
        inside = mask & (tl.arange(0, BLOCK)[None, None, None, :] < CHANNELS)
{% for at, place in inputs %}
  {% if place == "head" %}
        x{{at}} = tl.load(input{{at}} + at, mask, other=0.0).to({{dtype}})
  {% elif place == "third" %}
        _, third = read_entries(table + num_entries, num_entries, start + step, step < length)
        place = third * heads + head
        x{{at}} = load_vectors(input{{at}}, place, mask, CHANNELS, BLOCK).to({{dtype}})
  {% elif place in ("edge", "neighbor") %}
        place = {{"at" if place == "edge" else "neighbor * heads + head"}}
        x{{at}} = load_vectors(input{{at}}, place, mask, CHANNELS, BLOCK).to({{dtype}})
  {% endif %}
{% endfor %}
{% for line in lines %}
        {{line}}
{% endfor %}
{% for n, position, kind in outputs %}
        result = tl.where(inside, v{{position}}, {{lowest.get(kind, 0.0)}})
  {% if kind == "sum" %}
        total{{n}} += over_entries(result)
  {% elif kind == "max" %}
        total{{n}} = raise_maximum(total{{n}}, result)
  {% elif kind == "edge" %}
        store_vectors(out{{n}}, at, result, mask, CHANNELS)
  {% else %}
        tl.store(out{{n}} + at, over_channels(result).to(out{{n}}.dtype.element_ty), mask)
  {% endif %}
{% endfor %}
{% for n, _, kind in by_row %}
    if CHUNKS:
        store_vectors(partial{{n}}, item * heads + head, total{{n}}, live & (length > 0), CHANNELS)
    else:
        if partial{{n}} is not None:
            total{{n}} = {{"add" if kind == "sum" else "maximize"}}_chunks(
                total{{n}}, partial{{n}}, start + length, end, heads, head, CHANNELS, ENTRIES
            )
        total{{n}} = tl.where(end > start, total{{n}}, 0.0)
        store_vectors(out{{n}}, item * heads + head, total{{n}}, live, CHANNELS)
{% endfor %}
"""


@cache
def define(program: Program, dtype: torch.dtype) -> Any:
    kind, lines = "tl.float64" if dtype == torch.float64 else "tl.float32", []
    for position, (name, *arguments) in program.instructions:
        if name == "input":
            value = f"x{arguments[0]}"
        elif name == "constant":
            value = f"tl.full((), {arguments[0]}, {kind})"
        else:
            value = _INSTRUCTIONS[name].format(*(f"v{at}" for at in arguments))
        lines.append(f"v{position} = {value}")
    outputs = [(number, *output) for number, output in enumerate(program.outputs)]
    source = _template().render(
        inputs=program.inputs,
        outputs=outputs,
        by_row=[output for output in outputs if output[2] in (SUM, MAX)],
        lines=lines,
        lowest={SUM: 0.0, MAX: 'float("-inf")'},
        dtype=kind,
    )
    # Triton reads a kernel's source through linecache, so it needs no file.
    name = f"pyg_stc_generated_{hashlib.sha256(source.encode()).hexdigest()[:16]}.py"
    linecache.cache[name] = (len(source), None, f"{source}\n".splitlines(keepends=True), name)
    scope = {**vars(spans), "triton": triton, "tl": tl}
    exec(compile(source, name, "exec"), scope)
    return scope["generated"]


@cache
def _template() -> jinja2.Template:
    template: jinja2.Template = jinja2.Template(_KERNEL, trim_blocks=True, lstrip_blocks=True)
    return template
