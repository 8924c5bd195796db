"""Splitting a margin among a text's words, exactly, for each kind of model.

A margin is ``direction`` times the logits. Attention, gates, the text graph's edges and the
temperature count as they are for this text, which leaves each model a sum over words.
"""

from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor, nn

from pyg_stc.classifiers.calibration import Doubles
from pyg_stc.classifiers.linear import LinearPath
from pyg_stc.data.ragged import Ints
from pyg_stc.explain.evidence import Evidence, Hyperedge, Neighbor
from pyg_stc.graphs.tfidf import tfidf_matrix, to_edges
from pyg_stc.text import ngrams
from pyg_stc.text.encoder import Encoder, centred
from pyg_stc.text.rules import Located
from pyg_stc.text.tokenizer import normalize_with_offsets, sentence_spans

if TYPE_CHECKING:
    from pyg_stc.classifiers.hypergat import HyperGATClassifier
    from pyg_stc.classifiers.simplestc import SimpleSTCClassifier

_NEIGHBORS = 5


def _spread(values: Any, words: Any, token_words: Ints) -> Doubles:
    """Each word's value, shared evenly among its tokens."""
    value = dict(zip(words.tolist(), values.tolist(), strict=True))
    _, word, count = np.unique(token_words, return_inverse=True, return_counts=True)
    return np.asarray([value.get(token, 0.0) for token in token_words.tolist()] / count[word])


def _readout(classifier: nn.Linear, direction: Doubles) -> tuple[Tensor, float]:
    along = torch.from_numpy(direction).to(classifier.weight)
    return along @ classifier.weight, float(along @ classifier.bias)


def of_hypergat(
    owner: "HyperGATClassifier", text: str, tokens: list[Located], direction: Doubles
) -> Evidence:
    model, documents = owner.model_, owner._documents([text])
    given = documents.inputs(np.arange(1), model.idf.device)
    x, (node, hyperedge) = given["x"], given["hyperedge_index"].edge_index
    seen: list[tuple[Tensor, Tensor]] = []
    h, weight = model._nodes(
        x, given["hyperedge_index"], given["num_hyperedges"], given["word_count"],
        given.get("hyperedge_attr"), seen,
    )  # fmt: skip
    share = (
        h.new_ones(len(x)) / len(x) if weight is None else weight / (weight @ weight + 1e-12) ** 0.5
    )
    along, bias = _readout(model.classifier, direction)
    if isinstance(model.norm, nn.LayerNorm):
        bias += float(along @ model.norm.bias)
        along = along * model.norm.weight
        along = (along - along.mean()) / ((share @ h).var(correction=0) + model.norm.eps).sqrt()
    vocabulary = owner.builder_.vocabulary_
    token_words = vocabulary.lookup([token.form for token in tokens])
    evidence = Evidence(_spread(share * (h @ along), x, token_words), {"bias": bias})
    if not seen or not len(node):
        return evidence

    alpha, beta = (weights.mean(1) for weights in seen[-1])
    on_hyperedges = h.new_zeros(given["num_hyperedges"]).index_add(0, hyperedge, share[node] * beta)
    on_hyperedges /= on_hyperedges.sum()
    on_words = torch.zeros_like(share).index_add(0, node, on_hyperedges[hyperedge] * alpha)
    evidence.attention = _spread(on_words, x, token_words)
    first = {word: place for place, word in reversed(list(enumerate(token_words.tolist())))}
    members: list[dict[str, float]] = [{} for _ in on_hyperedges]
    entries = zip(x[node].tolist(), hyperedge.tolist(), alpha.tolist(), strict=True)
    for word, edge, value in sorted(entries, key=lambda entry: first.get(entry[0], len(tokens))):
        members[edge][tokens[first[word]].form if word in first else vocabulary.words[word]] = value
    graphs, spans = documents.graphs, sentence_spans(text, vocabulary.rules.sentence_pattern)
    for edge in on_hyperedges.argsort(descending=True).tolist():
        kind, number = graphs.kinds[graphs.hyperedge_type[edge]], int(graphs.hyperedge_number[edge])
        span = spans[number] if kind == "sentence" else None
        evidence.hyperedges.append(
            Hyperedge(kind, number, span, float(on_hyperedges[edge]), members[edge])
        )
    return evidence


def of_simplestc(
    owner: "SimpleSTCClassifier", text: str, tokens: list[Located], direction: Doubles
) -> Evidence:
    model, network, device = owner.model_, owner.model_.network, owner.model_.table.device
    tfidf = tfidf_matrix([text], owner.vocabulary_, **owner._weighting)
    edge_index, weight = (part.to(device) for part in to_edges(tfidf))
    new = model.pool(edge_index, weight, 1, owner._encoded([text], device))
    (neighbors, _), edge_weight = network.edges(model.features, new)
    along, bias = _readout(network.classifier, direction)
    along = along / (1 + edge_weight.sum()) if network.normalize else along
    hidden = network.first.lin(new[0])
    slope = (
        along @ network.second.lin.weight * (network.act(hidden) == hidden)
    ) @ network.first.lin.weight

    words, width = edge_index[0], model.table.size(1)
    others = {"bias": bias, "neighbors": float(edge_weight @ model.embedding[neighbors] @ along)}
    if owner._encoder:
        others["encoder"] = float(new[0, width:] @ slope[width:])
    token_words = owner.vocabulary_.lookup([token.form for token in tokens])
    values = weight * (model.table[words] @ slope[:width])
    return Evidence(_spread(values, words, token_words), others, neighbors=_nearest(owner, new))


def _nearest(owner: "SimpleSTCClassifier", new: Tensor) -> list[Neighbor]:
    if owner._rows is None or owner._targets is None or not new.any():
        return []
    features = owner.model_.features
    mean = features.mean(0) * owner.model_.network.center
    cosine = torch.cosine_similarity(features[: len(owner._rows)] - mean, new - mean)
    similarities, places = (part.tolist() for part in cosine.topk(min(_NEIGHBORS, len(cosine))))
    labels = owner._labels.names(owner._targets[places])
    return [*map(Neighbor, owner._rows[places].tolist(), labels, similarities)]


def of_linear(
    path: LinearPath, encoder: Encoder | None, text: str, tokens: list[Located], direction: Doubles
) -> Evidence:
    x, start = path.tfidf.transform([text], path.lead_weight), 0
    total = x.data * (path.weight[x.indices] @ direction)
    evidence = Evidence(np.zeros(len(tokens)), {"bias": float(path.bias @ direction)})
    for kind in ngrams.KINDS:
        known = path.tfidf.keys[kind]
        mine = (start <= x.indices) & (x.indices < start + len(known))
        value = dict(zip(known[x.indices[mine] - start].tolist(), total[mine], strict=True))
        keys, owners = _occurrences(kind, text, tokens)
        _, key, count = np.unique(keys, return_inverse=True, return_counts=True)
        each = np.array([value.get(one, 0.0) for one in keys.tolist()]) / count[key]
        np.add.at(evidence.tokens, owners[owners >= 0], each[owners >= 0])
        start += len(known)
    if abs(rest := float(total.sum() - evidence.tokens.sum())) > 1e-9:
        evidence.others["punctuation"] = rest
    if encoder is not None and path.encoder_mean is not None:
        vector = centred(encoder.text_vectors([text]), path.encoder_mean)[0]
        evidence.others["encoder"] = float(vector @ path.weight[start:] @ direction)
    return evidence


def _occurrences(kind: str, text: str, tokens: list[Located]) -> tuple[ngrams.Keys, Ints]:
    """The keys of one kind in ``text``, and the token that each belongs to, or -1."""
    keys, places = ngrams.word_keys([token.form for token in tokens]), np.arange(len(tokens))
    if kind == "words":
        return keys, places
    if kind == "pairs":
        return np.tile(ngrams.pair_keys(keys), 2), np.concatenate([places[:-1], places[1:]])
    normalized, spans = normalize_with_offsets(text)
    token_at = np.full(len(text), -1)
    for place, token in reversed(list(enumerate(tokens))):
        token_at[token.start : token.end] = place
    chunks, owners = [], []
    for match in ngrams.CHUNK.finditer(normalized):
        inside = token_at[[start for start, _ in spans[match.start() : match.end()]]]
        # Punctuation and the padding go to the token before them, or else to the first.
        found = np.pad(inside, 1, constant_values=-1)
        before = np.maximum.accumulate(np.where(found >= 0, np.arange(len(found)), 0))
        owners.append(found[np.maximum(before, np.argmax(found >= 0))])
        chunks.append(match[0])
    _, middles, keys = ngrams.character_grams(chunks)
    return keys, np.concatenate([places[:0], *owners])[middles]
