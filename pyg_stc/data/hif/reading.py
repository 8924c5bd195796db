"""From a HIF file to the arguments of ``Hypergraph``."""

import json
from collections import Counter
from collections.abc import Callable, Container
from pathlib import Path
from typing import Any, TypeVar

import torch
from torch import Tensor

from pyg_stc.data.hif import manifest
from pyg_stc.data.hif.schema import SECTIONS, Record, check_document, is_number

T = TypeVar("T")


def read_hif(path: Path, make: Callable[..., T], reserved: Container[str]) -> T:
    try:
        document = _parse(path.read_bytes())
        check_document(document)
        return make(**_arguments(document, reserved))
    except (AttributeError, TypeError) as error:
        raise ValueError(
            f"Cannot read {path} as HIF: an attribute in its metadata is not what to_hif writes "
            f"under that name ({error}). Rename or remove it."
        ) from error
    except ValueError as error:
        raise ValueError(f"Cannot read {path} as HIF: {error}") from error


def _parse(content: bytes) -> Any:
    try:  # given bytes, json reads UTF-8, UTF-16 and UTF-32, with or without a byte order mark
        return json.loads(content, object_pairs_hook=_without_repeats)
    except (json.JSONDecodeError, UnicodeDecodeError, RecursionError) as error:
        raise ValueError(
            f"it is not readable JSON ({error}). Unpack it if it is compressed, or else save it "
            "again as JSON in UTF-8."
        ) from error


def _without_repeats(pairs: list[tuple[str, Any]]) -> Record:
    record = dict(pairs)
    if len(record) < len(pairs):
        ((field, _),) = Counter(field for field, _ in pairs).most_common(1)
        raise ValueError(f"an object has {field!r} twice, so one value would be lost. Remove one.")
    return record


def _arguments(document: Record, reserved: Container[str]) -> dict[str, Any]:
    nodes, hyperedges = _by_id(document, "node"), _by_id(document, "hyperedge")
    incidences = document["incidences"]
    arguments: dict[str, Any] = {
        "hyperedge_index": torch.stack(
            [_numbers(incidences, "node", nodes), _numbers(incidences, "edge", hyperedges)]
        ),
        "num_nodes": len(nodes),
        "num_hyperedges": len(hyperedges),
        "node_name": list(nodes),
        "hyperedge_name": list(hyperedges),
    }
    if any("direction" in incidence for incidence in incidences):
        arguments["entry_direction"] = [incidence.get("direction") for incidence in incidences]
    if document.get("network-type", "undirected") != "undirected":
        arguments["network_type"] = document["network-type"]

    metadata = document.get("metadata", {})
    own = metadata.pop(manifest.KEY, {})
    manifest.check_manifest(own, reserved)
    for name, description in own.get("graph", {}).items():
        value = description.get("value")
        restored = manifest.restore(value, description)
        arguments[name] = value if restored is None else restored
    if metadata:
        arguments["metadata"] = metadata

    records = {"node": [*nodes.values()], "hyperedge": [*hyperedges.values()], "entry": incidences}
    for level in SECTIONS:
        arguments |= _columns(level, records[level], own.get(level, {}))
    return arguments


def _by_id(document: Record, level: str) -> dict[str | int, Record]:
    """The record of each node or hyperedge, in the order of their numbers."""
    section, (field,), _ = SECTIONS[level]
    records: dict[str | int, Record] = {}
    for record in document.get(section, []):
        name = _id(record[field])
        known = records.setdefault(name, {"attrs": {}})
        _merge(known["attrs"], record.pop("attrs", {}), f"{field} {name!r}")
        _merge(known, record, f"{field} {name!r}")
    for incidence in document["incidences"]:
        records.setdefault(_id(incidence[field]), {})
    if records.keys() == set(range(len(records))):
        return {number: records[number] for number in range(len(records))}
    return records


def _id(value: Any) -> str | int:
    return value if isinstance(value, str) else int(value)  # JSON's 2.0 is the integer 2


def _merge(known: Record, new: Record, owner: str) -> None:
    for field, value in new.items():
        if field in known and known[field] != value:
            raise ValueError(
                f"{owner} is listed with the {field} {known[field]!r:.60} and again with "
                f"{value!r:.60}, so one would be lost. List it once."
            )
        known[field] = value


def _numbers(incidences: list[Record], field: str, records: dict[str | int, Record]) -> Tensor:
    number_of = {name: number for number, name in enumerate(records)}
    return torch.tensor([number_of[incidence[field]] for incidence in incidences], dtype=torch.long)


def _columns(level: str, records: list[Record], own: dict[str, Record]) -> dict[str, Any]:
    """The attributes in the manifest, the weights, and all other ``attrs`` as they are."""
    columns: dict[str, Any] = {}
    properties = [record.get("attrs", {}) for record in records]
    for name, description in own.items():
        if all(name in attrs for attrs in properties):
            column = manifest.restore([attrs[name] for attrs in properties], description)
            if column is not None:
                columns[name] = column
                for attrs in properties:
                    del attrs[name]
    weights = [_take_weight(record) for record in records]
    if any(weight is not None for weight in weights):
        columns[f"{level}_weight"] = _as_floats([1 if one is None else one for one in weights])
    if any(properties):
        columns[f"{level}_properties"] = properties
    return columns


def _take_weight(record: Record) -> Any:
    """XGI keeps a weight among the ``attrs``, and not in HIF's field for it."""
    attrs = record.get("attrs", {})
    if is_number(attrs.get("weight")) and record.get("weight", attrs["weight"]) == attrs["weight"]:
        return attrs.pop("weight")
    return record.get("weight")


def _as_floats(weights: list[float]) -> Tensor:
    """In float32, unless that would round one."""
    for weight in weights:
        if isinstance(weight, int) and abs(weight) > 2**53:
            raise ValueError(
                f"the weight {weight} has more digits than float64 keeps. Scale the weights, or "
                "move them into 'attrs' under another name."
            )
    exact = torch.tensor(weights, dtype=torch.float64)
    return exact.float() if exact.float().double().equal(exact) else exact
