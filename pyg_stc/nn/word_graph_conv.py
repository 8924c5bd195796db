"""SimpleSTC's layer over the word graph."""

import torch
from torch import Tensor
from torch_geometric.nn import Linear

from pyg_stc.nn.weighted_sum import Entries, WeightedSum, refuse_pair


class WordGraphConv(WeightedSum):
    """One layer over a weighted word graph: ``(C + I) X W``.

    Equation 2 of "Simplified Graph Learning for Inductive Short Text Classification" (Zheng et al.,
    EMNLP 2022) is two of these with a ReLU between them. ``C`` is used as given: the layer does
    not normalise it.

    Args:
        in_channels: Width of ``x``; for one-hot input, the number of words. ``-1`` infers it from
            a dense ``x``.
        out_channels: Width of the output.
        backend: See ``pyg_stc.ops.attend``.

    Shapes:
        ``x`` is ``[V, in_channels]``, ``edge_index`` is ``[2, E]``, ``edge_weight`` is ``[E]`` and
        the output is ``[V, out_channels]``.
    """

    def __init__(self, in_channels: int, out_channels: int, backend: str | None = None) -> None:
        super().__init__(backend)
        self.in_channels, self.out_channels = in_channels, out_channels
        self.lin = Linear(in_channels, out_channels, False, "glorot")
        if in_channels > 0:  # column-major, so that one-hot input reads whole rows of W
            self.lin.weight.data = self.lin.weight.data.t().contiguous().t()

    def reset_parameters(self) -> None:
        super().reset_parameters()
        self.lin.reset_parameters()

    def forward(
        self,
        x: Tensor | None,
        edge_index: Entries,
        edge_weight: Tensor | None = None,
        words: Tensor | None = None,
    ) -> Tensor:
        """Update the words.

        Args:
            x: The word features. ``None`` is one-hot, which is never built.
            edge_index: Sources in row 0, an ``Incidence``, or ``C`` as a sparse matrix.
            edge_weight: The entries of ``C``; ones by default.
            words: Compute only these rows. The targets of ``edge_index`` are then places in it.
        """
        if not torch.jit.is_scripting():
            refuse_pair(x, "WordGraphConv", "TextGraphConv")
        if x is None and self.in_channels < 0:
            raise ValueError(
                "x=None is one-hot, so in_channels must be the number of words, not -1."
            )
        h = self.lin.weight.t() if x is None else x
        own = h if words is None else h.index_select(0, words)
        out: Tensor = self.sum_neighbors(h, edge_index, edge_weight, own.size(0)) + own
        if x is not None:  # projecting last touches only the rows asked for
            out = self.lin(out)
        return out
