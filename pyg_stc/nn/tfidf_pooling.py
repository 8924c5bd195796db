"""SimpleSTC's pooling from words to texts."""

from torch import Tensor

from pyg_stc.nn.weighted_sum import Entries, WeightedSum


class TfidfPooling(WeightedSum):
    """Each text is the weighted sum of its words: ``out[t] = sum over w of tfidf[t, w] * x[w]``.

    Equation 3 of "Simplified Graph Learning for Inductive Short Text Classification" (Zheng et al.,
    EMNLP 2022). It has no parameters. A text with no word gets zeros.

    Args:
        backend: See ``pyg_stc.ops.attend``.

    Shapes:
        ``x`` is ``(x_word, None)`` with ``x_word`` of ``[V, C]``. ``edge_index`` is ``[2, E]`` with
        words in row 0, ``edge_weight`` is ``[E]``, ``size`` is ``(V, T)`` and the output is
        ``[T, C]``.
    """

    def forward(
        self,
        x: Tensor | tuple[Tensor, Tensor | None],
        edge_index: Entries,
        edge_weight: Tensor | None = None,
        size: tuple[int, int] | None = None,
    ) -> Tensor:
        """Sum the words of each text.

        Args:
            x: ``(x_word, x_text)``. The second only gives the number of texts, and may be ``None``.
            edge_index: Words in row 0 and texts in row 1, an ``Incidence``, or a sparse matrix.
            edge_weight: The TF-IDF weights; ones by default.
            size: ``(num_sources, num_targets)``, if ``x`` does not tell.
        """
        x_word, x_text = self.as_pair(x)
        num_texts = self.count_targets(edge_index, None if isinstance(x, Tensor) else x_text, size)
        return self.sum_neighbors(x_word, edge_index, edge_weight, num_texts)
