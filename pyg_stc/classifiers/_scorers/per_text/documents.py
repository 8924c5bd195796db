"""Document hypergraphs as the arguments of ``HyperGAT``."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pyg_stc.data.packed import DocumentBatch, PackedHypergraphs
from pyg_stc.data.ragged import Ints, pointers
from pyg_stc.graphs import HypergraphBuilder
from pyg_stc.ops import Incidence
from pyg_stc.ops.segments import move
from pyg_stc.text.encoder import Encoder
from pyg_stc.text.vectors import Floats


@dataclass(frozen=True)
class Documents:
    """Hypergraphs of texts, with an encoder's matrices of ``width`` columns if there is one."""

    graphs: PackedHypergraphs
    encodings: list[Floats] | None = None
    width: int = 0
    lead_weight: float | None = None

    @classmethod
    def of(
        cls,
        texts: list[str],
        builder: HypergraphBuilder,
        encoder: Encoder | None,
        lead_weight: float | None,
    ) -> "Documents":
        if encoder is None:
            return cls(builder.transform(texts), lead_weight=lead_weight)
        return cls(builder.transform(texts), encoder.encode(texts), encoder.width, lead_weight)

    @cached_property
    def sizes(self) -> Ints:
        return self.graphs.sizes()

    def run(self, module: Any, rows: Ints, embedding: bool = False) -> Tensor:
        out: Tensor = (module.embed if embedding else module)(
            **self.inputs(rows, module.idf.device)
        )
        return out

    def inputs(self, rows: Ints, device: torch.device) -> dict[str, Any]:
        """Return the model's arguments. They are sorted on the CPU, so no step waits for a GPU."""
        batch = self.graphs.collate(rows)
        tensors = {name: getattr(batch, name) for name in ("x", "batch")}
        tensors["word_count"] = self._word_count(batch, len(rows))
        if self.encodings is not None:
            tensors["hyperedge_attr"] = self._sentence_vectors(batch, rows, self.encodings)
        inc = Incidence(batch.hyperedge_index, (len(batch.x), len(batch.hyperedge_type)))
        return {name: move(tensor, device) for name, tensor in tensors.items()} | {
            "hyperedge_index": inc.to(device, non_blocking=True),
            "num_hyperedges": inc.num_targets,
            "batch_size": len(rows),
        }

    def _word_count(self, batch: DocumentBatch, size: int) -> Tensor:
        """Raise the counts of the words in a first sentence, unless it is the only one."""
        if not self.lead_weight or self.graphs.kinds[0] != "sentence":
            return batch.word_count
        node, hyperedge = batch.hyperedge_index[
            :, batch.hyperedge_type[batch.hyperedge_index[1]] == 0
        ]
        is_first = batch.hyperedge_number[hyperedge] == 0
        has_body = torch.zeros(size, dtype=torch.bool).index_fill_(
            0, batch.batch[node[~is_first]], True
        )
        first_words = node[is_first & has_body[batch.batch[node]]]
        counts = batch.word_count.float()
        counts[first_words] *= math.exp(self.lead_weight)
        return counts

    def _sentence_vectors(
        self, batch: DocumentBatch, rows: Ints, encodings: list[Floats]
    ) -> Tensor:
        """Zeros for hyperedges of other kinds, and for sentences that the encoder did not reach."""
        ends = pointers(self.graphs.hyperedge_ptr[rows + 1] - self.graphs.hyperedge_ptr[rows])
        number, kind = batch.hyperedge_number.numpy() + 1, batch.hyperedge_type.numpy()
        vectors = np.zeros((len(number), self.width), np.float32)
        for row, start, stop in zip(rows, ends, ends[1:], strict=False):
            reached = (kind[start:stop] == 0) & (number[start:stop] < len(encodings[row]))
            vectors[start:stop][reached] = encodings[row][number[start:stop][reached]]
        return torch.from_numpy(vectors)
