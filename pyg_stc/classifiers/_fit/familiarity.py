"""How near a text is to the mean of some class: in an encoder's vectors, or else in TF-IDF."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.sparse import csr_matrix, diags
from sklearn.utils.extmath import row_norms, safe_sparse_dot

from pyg_stc._utils import storage
from pyg_stc.classifiers._scorers.base import Doubles
from pyg_stc.classifiers._training.data import Context, TrainingData
from pyg_stc.classifiers._training.targets import indicator
from pyg_stc.graphs.tfidf import tfidf_matrix
from pyg_stc.text.encoder import CentredEncoder
from pyg_stc.text.near_copies import first_near_copies
from pyg_stc.text.texts import Texts
from pyg_stc.text.vocabulary import Vocabulary

_MAX_TEXTS = 20_000  # that make the centres
_MAX_CELLS = 2**22  # texts times classes, held at a time
_LEAST_SPREAD = 0.01


@dataclass(frozen=True, eq=False)
class ClassCentres:
    space: Vocabulary | CentredEncoder
    centres: csr_matrix  # a row of length 1 for each class
    usual: tuple[float, float]  # mean and standard deviation of a new text's nearest cosine

    @classmethod
    def fit(cls, data: TrainingData) -> "ClassCentres":
        rng = np.random.default_rng(data.seed)
        rows = np.sort(rng.permutation(len(data.texts))[:_MAX_TEXTS])
        rows = rows[np.unique(first_near_copies(data.texts.take(rows)))]
        texts, member = data.texts.take(rows), indicator(data.targets[rows], data.num_classes)
        space = (
            CentredEncoder.fit(data.encoder, texts)
            if data.encoder
            else Vocabulary.fit(data.rules.tokenize(texts, sentences=False), data.rules)
        )
        x = _vectors(space, texts)
        sums = csr_matrix(csr_matrix(member.T, dtype=np.float32) @ x)
        squares = row_norms(sums, squared=True)

        # A text stands for a new one once it is taken out of its own class's sum.
        some = rng.permutation(len(rows))[: _MAX_CELLS // data.num_classes]
        dots = safe_sparse_dot(x[some], sums.T, dense_output=True)
        own = member[some] * row_norms(x[some], squared=True)[:, None]
        rest = squares - 2 * member[some] * dots + own
        nearest = ((dots - own) / np.sqrt(rest.clip(min=1e-3))).max(1)
        usual = float(nearest.mean()), max(float(nearest.std()), _LEAST_SPREAD)
        return cls(space, csr_matrix(diags(squares.clip(min=1e-12) ** -0.5) @ sums), usual)

    def nearness(self, texts: Texts) -> Doubles:
        """The cosine with the nearest centre, in standard deviations above the usual one."""
        cosines = safe_sparse_dot(_vectors(self.space, texts), self.centres.T, dense_output=True)
        return np.asarray((cosines.max(1) - self.usual[0]) / self.usual[1], np.float64)

    def state(self) -> dict[str, Any]:
        space, centres = self.space, self.centres
        return {
            "vocabulary": space.state() if isinstance(space, Vocabulary) else None,
            "encoder_mean": space.mean if isinstance(space, CentredEncoder) else None,
            "lengths": np.diff(centres.indptr),
            "columns": centres.indices,
            "values": centres.data,
            "usual": list(self.usual),
        }

    @classmethod
    def restore(cls, state: dict[str, Any], context: Context) -> "ClassCentres":
        encoder = CentredEncoder.restore(context.encoder, state["encoder_mean"])
        space = encoder or Vocabulary.from_state(state["vocabulary"], context.tokenizer)
        width = len(space) if isinstance(space, Vocabulary) else len(space.mean)
        lengths, shape = state["lengths"], (context.num_classes, width)
        storage.check_array(lengths, "centres' lengths", shape[:1], below=width + 1)
        storage.check_array(state["columns"], "centres' columns", (int(lengths.sum()),), width)
        storage.check_array(state["values"], "centres", state["columns"].shape)
        parts = state["values"], state["columns"], np.append(0, lengths.cumsum())
        return cls(space, csr_matrix(parts, shape), (state["usual"][0], state["usual"][1]))


def _vectors(space: Vocabulary | CentredEncoder, texts: Texts) -> Any:
    """Unknown words count towards a TF-IDF vector's length, so they lower its every cosine."""
    if isinstance(space, CentredEncoder):
        return space(texts)
    return tfidf_matrix(texts, space, sublinear=True, count_unknown=True)
