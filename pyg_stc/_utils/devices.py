"""Putting modules on a device, and pickling them without it."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain
from typing import Any

import torch
from torch import nn


class DeviceFullError(torch.OutOfMemoryError, MemoryError):
    """A GPU has no room. Callers can catch it as torch's error or as Python's."""


@contextmanager
def naming_full(device: object) -> Iterator[None]:
    """Torch reports a full GPU with a plain ``RuntimeError`` too, if CUDA cannot even start."""
    try:
        yield
    except RuntimeError as error:
        if isinstance(error, torch.OutOfMemoryError) or "out of memory" in str(error):
            raise DeviceFullError(
                f"The device {device} is out of memory. Free some, or use device='cpu'."
            ) from error
        raise


def resolve_device(device: str | torch.device) -> torch.device:
    if device == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    try:
        with naming_full(device):
            resolved = torch.device(device)
            torch.zeros(1, device=resolved).item()
    except DeviceFullError:
        raise
    except (RuntimeError, AssertionError, TypeError, ImportError) as error:
        raise ValueError(
            f"device={device!r} is not available here ({str(error).splitlines()[0]:.100}). "
            "Use 'auto' or 'cpu'."
        ) from error
    return resolved


class PicklesOnCpu:
    """Pickles an object's modules on the CPU. They return to their device where it exists."""

    def __getstate__(self) -> dict[str, Any]:
        state, devices = dict(vars(self)), {}
        for name, value in state.items():
            if isinstance(value, nn.Module) and (device := _accelerator(value)):
                state[name], devices[name] = _copy_to_cpu(value), device
        return state | {"_devices": devices}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        for name, device in vars(self).pop("_devices", {}).items():
            try:
                resolve_device(device)
            except ValueError:
                continue
            with naming_full(device):
                state[name].to(device)

    def __copy__(self) -> Any:
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        return twin


def _accelerator(module: nn.Module) -> str | None:
    tensors = chain(module.parameters(), module.buffers())
    return next((str(tensor.device) for tensor in tensors if not tensor.is_cpu), None)


def _copy_to_cpu(module: nn.Module) -> nn.Module:
    """``deepcopy`` finds each tensor's copy ready, so the device needs no room for a second."""
    copies: dict[int, Any] = {id(buffer): buffer.cpu() for buffer in module.buffers()}
    for weight in module.parameters():
        copies[id(weight)] = nn.Parameter(weight.detach().cpu(), weight.requires_grad)
    return copy.deepcopy(module, copies)
