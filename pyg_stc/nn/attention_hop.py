"""The softmax and the weighted sum of HyperGAT's two hops. Each hop's file has its scores."""

from abc import abstractmethod
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import Parameter
from torch_geometric.nn import Linear
from torch_geometric.nn.inits import glorot, reset

from pyg_stc.fusion.route import reporting
from pyg_stc.nn.explainers import ExplainedOnHypergraph
from pyg_stc.nn.row_scores import ScoreLinear
from pyg_stc.nn.weighted_sum import Entries, WeightedSum
from pyg_stc.ops import Incidence, attend, attention_weights, dense, plain
from pyg_stc.ops.checks import check_rows
from pyg_stc.ops.scores import additive_scores

SCORINGS = ("paper", "gat")


class Logits(NamedTuple):
    """An entry's logit is ``LeakyReLU(source + target)``, each with a number for each head."""

    source: Tensor
    target: Tensor | None  # a vector stands for all targets
    negative_slope: float  # 1 turns the LeakyReLU off


class AttentionHop(WeightedSum, ExplainedOnHypergraph):
    """One bipartite hop: project the sources, score them, and sum them under a softmax.

    Args:
        in_channels: Width of the sources, or a pair for sources and targets. ``-1`` infers it.
        out_channels: Width of each head's output.
        heads: Number of attention heads.
        concat: Concatenate the heads, or else average them.
        scoring: ``"paper"`` applies LeakyReLU and then the dot product, as printed. ``"gat"``
            applies them the other way round, with score weights apart from the value weights.
        dropout: Dropout on the normalised attention weights.
        backend: See ``pyg_stc.ops.attend``.
        project: If ``False``, the sources are the values as they come, cut into heads.
        negative_slope: Slope of the LeakyReLU.
        logit_dropout: Dropout on the logits, before the softmax.
    """

    def __init__(
        self,
        in_channels: int | tuple[int, int],
        out_channels: int,
        heads: int = 1,
        concat: bool = True,
        scoring: str = "paper",
        dropout: float = 0.0,
        backend: str | None = None,
        *,
        project: bool = True,
        negative_slope: float = 0.2,
        logit_dropout: float = 0.0,
    ) -> None:
        super().__init__(backend)
        if scoring not in SCORINGS:
            raise ValueError(f"scoring={scoring!r} is unknown. Use one of {SCORINGS}.")
        if heads < 1 or out_channels < 1:
            raise ValueError(f"heads={heads} and out_channels={out_channels} must be 1 or more.")
        pair = (in_channels, in_channels) if isinstance(in_channels, int) else in_channels
        source_channels, target_channels = pair
        width = heads * out_channels
        if not project and source_channels not in (width, -1):
            raise ValueError(
                f"Without a projection, {source_channels} input channels cannot become {heads} "
                f"heads of {out_channels}. Make the widths equal, or keep the projection."
            )
        self.in_channels, self.out_channels = in_channels, out_channels
        self.heads, self.concat, self.scoring = heads, concat, scoring
        self.dropout, self.logit_dropout = float(dropout), float(logit_dropout)
        self.negative_slope = float(negative_slope)

        gat = scoring == "gat"
        self.lin = Linear(source_channels, width, False, "glorot") if project else None
        self.att = None if gat else Parameter(torch.empty(heads, out_channels))
        # a . (W x) is linear in x, so one vector per head stands for both a and W.
        self.source_score = ScoreLinear(source_channels, heads) if gat else None
        self._add_target_weights(target_channels)
        self.reset_parameters()

    @abstractmethod
    def _add_target_weights(self, target_channels: int) -> None:
        """Add the weights for the target's term of a ``"gat"`` score."""

    @abstractmethod
    def _logits(self, x_source: Tensor, value: Tensor, x_target: Tensor | None) -> Logits:
        """The hop's equation for its attention. ``value`` is the projection of ``x_source``."""

    def reset_parameters(self) -> None:
        super().reset_parameters()
        for linear in self.children():
            reset(linear)
        glorot(self.att)

    def forward(
        self,
        x: Tensor | tuple[Tensor, Tensor | None],
        edge_index: Entries,
        size: tuple[int, int] | None = None,
        prior: Tensor | None = None,
    ) -> Tensor:
        """Aggregate sources into targets.

        Args:
            x: ``(x_source, x_target)``, or one tensor for both. ``x_target`` may be ``None``
                where the layer does not score it.
            edge_index: ``[2, E]`` with the sources in row 0, an ``Incidence``, or a sparse matrix
                with a row per target, whose values are ignored.
            size: ``(num_sources, num_targets)``, if ``x`` does not tell.
            prior: ``[E]`` numbers added to the logits; ``-inf`` masks an entry.

        Returns:
            ``[num_targets, heads * out_channels]``, or ``[num_targets, out_channels]`` without
            ``concat``. A target with no source gets zeros.
        """
        x_source, x_target = self.as_pair(x)
        num_targets = self.count_targets(edge_index, x_target, size)
        entries = self.prepare(edge_index, x_source.size(0), num_targets)
        if not torch.jit.is_scripting():  # noqa: SIM102 (TorchScript skips only this exact test)
            if isinstance(entries, Incidence) and self._skips_propagate():
                return self.attend(x_source, x_target, entries, prior)
        return self._with_weights(x_source, x_target, entries, num_targets, prior)[0]

    def forward_with_attention(
        self,
        x: Tensor | tuple[Tensor, Tensor | None],
        edge_index: Entries,
        size: tuple[int, int] | None = None,
        prior: Tensor | None = None,
    ) -> tuple[Tensor, Tensor]:
        """The output of ``forward``, and the ``[E, heads]`` weights before their dropout."""
        x_source, x_target = self.as_pair(x)
        num_targets = self.count_targets(edge_index, x_target, size)
        entries = self.prepare(edge_index, x_source.size(0), num_targets)
        return self._with_weights(x_source, x_target, entries, num_targets, prior)

    def attend(
        self, x_source: Tensor, x_target: Tensor | None, inc: Incidence, prior: Tensor | None = None
    ) -> Tensor:
        """The whole hop as one kernel call."""
        # Where the projection is only summed, it is cheaper on the few targets afterwards.
        late = (
            self.lin is not None
            and self.att is None
            and self.heads == 1
            and not torch.compiler.is_compiling()
            and 2 * inc.num_targets <= inc.num_sources
        )
        value = x_source.unsqueeze(1) if late else self._values(x_source)
        logits = self._logits(x_source, value, x_target)
        source, target, edge = self._terms(logits, prior, inc, inc.num_targets)
        slope, rate = logits.negative_slope, self.dropout if self.training else 0.0
        with reporting(self):
            out = attend(
                value, source, inc, target_score=target, edge_score=edge, negative_slope=slope,
                dropout=rate, backend=self.backend,
            )  # fmt: skip
        out = self._join_heads(out)
        return self.lin(out) if late and self.lin is not None else out

    def attend_to_self(self, x_source: Tensor) -> Tensor:
        """The hop where each target has one source, the row of the same number."""
        value = self._values(x_source)
        if self.training and self.dropout > 0.0:
            value = value * dense.dropout(torch.ones_like(value[:, :, :1]), self.dropout)
        return self._join_heads(value)

    def _values(self, x_source: Tensor) -> Tensor:
        value = x_source if self.lin is None else self.lin(x_source)
        return value.reshape(x_source.size(0), self.heads, self.out_channels)

    def _join_heads(self, out: Tensor) -> Tensor:
        return out.flatten(1) if self.concat else out.mean(1)

    def _with_weights(
        self,
        x_source: Tensor,
        x_target: Tensor | None,
        entries: Entries,
        num_targets: int,
        prior: Tensor | None,
    ) -> tuple[Tensor, Tensor]:
        """The hop in two steps: the softmax, and then the weighted sum."""
        if not torch.jit.is_scripting():
            self._meet_explainer()
        value = self._values(x_source)
        alpha = self._softmax(self._logits(x_source, value, x_target), prior, entries, num_targets)
        kept = dense.dropout(alpha, self.dropout, self.training)
        return self._join_heads(self.weighted_sum(value, kept, entries, num_targets)), alpha

    def _softmax(
        self, logits: Logits, prior: Tensor | None, entries: Entries, num_targets: int
    ) -> Tensor:
        source, target, edge = self._terms(logits, prior, entries, num_targets)
        slope = logits.negative_slope
        if not torch.jit.is_scripting():  # noqa: SIM102
            if isinstance(entries, Incidence):
                return attention_weights(
                    source, entries, target_score=target, edge_score=edge, negative_slope=slope,
                    backend=self.backend,
                )  # fmt: skip
        return plain.softmax(source, target, edge, self.as_tensor(entries), num_targets, slope)

    def _terms(
        self, logits: Logits, prior: Tensor | None, entries: Entries, num_targets: int
    ) -> tuple[Tensor | None, Tensor | None, Tensor | None]:
        """The source, target and edge scores of ``pyg_stc.ops.attend``."""
        if not torch.jit.is_scripting():
            check_rows(prior, "prior", self._count_entries(entries), "entry")
        source: Tensor | None = logits.source
        target = logits.target
        if target is not None and target.dim() == 1:
            target = target.expand(num_targets, self.heads)
        edge = None if prior is None else prior.unsqueeze(1).expand(-1, self.heads)
        if self.training and self.logit_dropout > 0.0:
            logit = self._by_entry(Logits(logits.source, target, logits.negative_slope), entries)
            logit, source, target = dense.dropout(logit, self.logit_dropout), None, None
            edge = logit if edge is None else logit + edge
        return source, target, edge

    def _by_entry(self, logits: Logits, entries: Entries) -> Tensor:
        source, target, slope = logits
        if not torch.jit.is_scripting():  # noqa: SIM102
            if isinstance(entries, Incidence):
                return additive_scores(source, target, None, entries, slope, self.backend)
        return plain.logits(source, target, None, self.as_tensor(entries), slope)

    def __repr__(self) -> str:
        return (
            f"{type(self).__name__}({self.in_channels}, {self.out_channels}, heads={self.heads}, "
            f"scoring={self.scoring!r})"
        )
