"""SimpleSTC's layer over the text graph."""

import torch.nn.functional as F
from torch import Tensor
from torch_geometric.nn import Linear

from pyg_stc.nn.weighted_sum import Entries, WeightedSum, upcast


class TextGraphConv(WeightedSum):
    """One layer over a weighted text graph: ``A X W``.

    Equation 5 of "Simplified Graph Learning for Inductive Short Text Classification" (Zheng et al.,
    EMNLP 2022) is two of these with a ReLU between them. The layer adds no self-loops, since
    ``cosine_graph`` gives them. A text with no neighbour gets zeros.

    Args:
        in_channels: Width of the sources. ``-1`` infers it.
        out_channels: Width of the output.
        normalize: Divide each row of ``A`` by its sum, as the authors' code does.
        backend: See ``pyg_stc.ops.attend``.

    Shapes:
        ``x`` is ``[T, in_channels]``, or a pair for sources and targets. ``edge_index`` is
        ``[2, E]``, ``edge_weight`` is ``[E]`` and the output ``[num_targets, out_channels]``.
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        normalize: bool = False,
        backend: str | None = None,
    ) -> None:
        super().__init__(backend)
        self.in_channels, self.out_channels, self.normalize = in_channels, out_channels, normalize
        self.lin = Linear(in_channels, out_channels, False, "glorot")

    def reset_parameters(self) -> None:
        super().reset_parameters()
        self.lin.reset_parameters()

    def forward(
        self,
        x: Tensor | tuple[Tensor, Tensor | None],
        edge_index: Entries,
        edge_weight: Tensor | None = None,
        size: tuple[int, int] | None = None,
    ) -> Tensor:
        """Update the texts.

        Args:
            x: The text features, or a pair for sources and targets.
            edge_index: Sources in row 0, an ``Incidence``, or ``A`` as a sparse matrix.
            edge_weight: The entries of ``A``; ones by default.
            size: ``(num_sources, num_targets)``, if ``x`` does not tell.
        """
        x_source, x_target = self.as_pair(x)
        h = self.lin(x_source)
        num_targets = self.count_targets(edge_index, x_target, size)
        if not self.normalize:
            return self.sum_neighbors(h, edge_index, edge_weight, num_targets)
        # A channel of ones gives the row sums in the same pass.
        with_ones = F.pad(upcast(h), [0, 1], value=1.0)
        out = self.sum_neighbors(with_ones, edge_index, edge_weight, num_targets)
        total = out[:, -1:]
        return (out[:, :-1] / total.masked_fill(total == 0, 1.0)).to(h.dtype)
