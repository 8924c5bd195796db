"""A call that worked in a release works in every later one. Only ever add to the fixture."""

import inspect
import json
from functools import reduce
from importlib import import_module
from pathlib import Path

import pytest
import typer

RELEASED = Path(__file__).parent / "fixtures" / "signatures.json"


def parameters(name):
    """Each parameter of ``module:attribute`` as ``name`` or ``name=default``, after any ``*``."""
    module, _, path = name.partition(":")
    if module == "pyg-stc":
        command = typer.main.get_command(import_module("pyg_stc.cli.app").app).commands[path]
        return ["*", *(f"{flag}=" for option in command.params for flag in option.opts)]
    found = reduce(getattr, path.split("."), import_module(module))
    listed = []
    for one in inspect.signature(found).parameters.values() if callable(found) else []:
        listed += ["*"] * (one.kind is one.KEYWORD_ONLY and "*" not in listed)
        listed.append(one.name if one.default is one.empty else f"{one.name}={one.default!r}")
    return listed


def split(listed):
    place = listed.index("*") if "*" in listed else len(listed)
    return listed[:place], set(listed) - {"*"}


@pytest.mark.parametrize(("name", "released"), json.loads(RELEASED.read_text()).items())
def test_released_calls_still_bind(name, released):
    (old_order, old), (new_order, new) = split(released), split(parameters(name))
    assert new_order[: len(old_order)] == old_order
    assert old <= new
    assert all("=" in added for added in new - old)
