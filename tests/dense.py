"""The oracle: attention as dense float64 matrices, with no grouping or sorting."""

import torch
import torch.nn.functional as F


def masked_softmax(logit, member):
    """Softmax over dimension 1 where ``member`` holds; zeros where nothing does."""
    member = member & (logit > float("-inf"))
    filled = member.any(1, keepdim=True)
    logit = torch.where(filled, logit.masked_fill(~member, float("-inf")), 0.0)
    return logit.softmax(1) * member


def one_hot(index, size):
    return (index.unsqueeze(0) == torch.arange(size).unsqueeze(1)).double()


def weights(source_score, target_score, edge_score, edge_index, size, slope):
    """``[E, H]`` from scores with a head dimension."""
    from_source, into_target = one_hot(edge_index[0], size[0]), one_hot(edge_index[1], size[1])
    logit = torch.zeros(edge_index.size(1), 1, dtype=torch.float64)
    if source_score is not None:
        logit = logit + from_source.T @ source_score
    if target_score is not None:
        logit = logit + into_target.T @ target_score
    logit = F.leaky_relu(logit, slope)
    if edge_score is not None:
        logit = logit + edge_score
    return masked_softmax(logit.unsqueeze(0), into_target.bool().unsqueeze(2)).sum(0)


def weighted_sum(value, weight, edge_index, size):
    from_source, into_target = one_hot(edge_index[0], size[0]), one_hot(edge_index[1], size[1])
    matrix = torch.einsum("teh,se->tsh", into_target.unsqueeze(2) * weight, from_source)
    return torch.einsum("tsh,shc->thc", matrix, value)


def assert_same_with_gradients(actual, expected, inputs, oracle_inputs, tolerance):
    """Compare two results, and their gradients along one random direction."""
    direction = torch.randn(expected.shape, generator=torch.Generator().manual_seed(0))
    direction = direction.to(actual.dtype)
    grads = torch.autograd.grad(actual, inputs, direction.to(actual.device))
    wanted = torch.autograd.grad(expected, oracle_inputs, direction.double())
    for got, want in zip((actual, *grads), (expected, *wanted), strict=True):
        torch.testing.assert_close(got.cpu().double(), want, rtol=tolerance, atol=tolerance)


def matrix(edge_index, edge_weight, size):
    """Targets by sources."""
    zeros = edge_weight.new_zeros(size[1], size[0])
    return zeros.index_put((edge_index[1], edge_index[0]), edge_weight, accumulate=True)


def edge_matrix(data, edge_type):
    size = (data[edge_type[0]].num_nodes, data[edge_type[2]].num_nodes)
    return matrix(data[edge_type].edge_index, data[edge_type].edge_weight, size)


def cosines(targets, sources):
    lengths = torch.outer(targets.norm(dim=1), sources.norm(dim=1))
    return targets @ sources.T / lengths.clamp(min=1e-300)
