"""Seeded structures with the cases that break scatter kernels."""

import torch

LENGTHS = {
    "mixed": [0, 1, 5, 0, 17, 2, 3, 1, 40, 0],
    "hubs": [3, 700, 0, 256, 257, 1, 600],
    "singles": [1] * 9,
    "no entries": [0, 0, 0],
}


def structure(name, num_sources=11, seed=0):
    """Unsorted entries with repeats, for targets of the named lengths. One source is unused."""
    generator = torch.Generator().manual_seed(seed)
    lengths = torch.tensor(LENGTHS[name])
    target = torch.arange(len(lengths)).repeat_interleave(lengths)
    source = torch.randint(num_sources - 1, target.shape, generator=generator)
    source[::2] = 0  # a hub among the sources too
    order = torch.randperm(len(target), generator=generator)
    return torch.stack([source, target])[:, order], (num_sources, len(lengths))


def leaves(tensors, dtype, device):
    """Copies for the kernel, and float64 copies of the very same numbers for the oracle."""
    rounded = [None if tensor is None else tensor.to(dtype) for tensor in tensors]
    return (
        [None if x is None else x.to(device, copy=True).requires_grad_() for x in rounded],
        [None if x is None else x.to(torch.float64, copy=True).requires_grad_() for x in rounded],
    )


def present(tensors):
    return [tensor for tensor in tensors if tensor is not None]
