"""The kinds of hyperedge, each found for a whole corpus at once."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from pyg_stc.data.packed import PackedHypergraphs
from pyg_stc.data.ragged import Ints, pointers, row_ids, select, spans, windows
from pyg_stc.text.inputs import callable_name
from pyg_stc.text.vocabulary import Vocabulary

HyperedgeFunction = Callable[[str], Iterable[Iterable[str]]]


class Nodes:
    """The distinct words of each text, numbered through the corpus by text and then by word."""

    def __init__(self, word_ids: Ints, text_ptr: Ints, num_words: int) -> None:
        self.num_words = num_words
        self.key, self.of_token, self.count = np.unique(
            row_ids(text_ptr) * num_words + word_ids, return_inverse=True, return_counts=True
        )
        self.text, self.word = np.divmod(self.key, num_words)
        self.ptr = pointers(np.bincount(self.text, minlength=len(text_ptr) - 1))


class Members(NamedTuple):
    """Memberships of one kind. Group numbers order a text's hyperedges, and may have gaps."""

    group: Ints
    node: Ints
    first_group: Ints  # of each text


def sentence_members(nodes: Nodes, sentence_ptr: Ints, first_sentence: Ints) -> Members:
    return Members(row_ids(sentence_ptr), nodes.of_token, first_sentence)


def window_members(nodes: Nodes, text_ptr: Ints, window: int) -> Members:
    """Every run of ``window`` words. A shorter text is one window."""
    starts, lengths = windows(text_ptr, window)
    tokens, ptr = spans(starts, lengths)
    return Members(row_ids(ptr), nodes.of_token[tokens], np.searchsorted(starts, text_ptr))


def topic_members(nodes: Nodes, topics: Ints) -> Members:
    """For each topic, those of its top words that the text holds."""
    words = topics.ravel()
    topic_by_word = np.argsort(words, kind="stable") // max(topics.shape[1], 1)
    found, ptr = select(pointers(np.bincount(words, minlength=nodes.num_words)), nodes.word)
    node = row_ids(ptr)
    first = np.arange(len(nodes.ptr)) * len(topics)
    return Members(first[nodes.text[node]] + topic_by_word[found], node, first)


def custom_members(
    nodes: Nodes, texts: list[str], function: HyperedgeFunction, vocabulary: Vocabulary
) -> Members:
    """The groups of words that ``function`` returns. Words outside the text are left out."""
    pieces: list[str] = []
    owners: list[tuple[int, int]] = []
    first = [0]
    for position, text in enumerate(texts):
        found = _checked_groups(function, text, position)
        for number, group in enumerate(found, first[-1]):
            owners += [(position, number)] * len(group)
            pieces += group
        first.append(first[-1] + len(found))
    word_ids, _, piece_ptr = vocabulary.encode(vocabulary.rules.tokenize(pieces, sentences=False))
    text_ids, groups = np.array(owners, dtype=np.int64).reshape(-1, 2)[row_ids(piece_ptr)].T
    key = text_ids * nodes.num_words + word_ids
    present = np.isin(key, nodes.key)
    return Members(groups[present], np.searchsorted(nodes.key, key[present]), np.array(first))


def _checked_groups(function: HyperedgeFunction, text: str, position: int) -> list[list[str]]:
    result = function(text)
    groups = []
    for group in result if isinstance(result, Iterable) else [result]:
        is_group = isinstance(group, Iterable) and not isinstance(group, str)
        words = list(group) if is_group else []
        if not is_group or not all(isinstance(word, str) for word in words):
            raise ValueError(
                f"The hyperedge function {callable_name(function)} gave {group!r:.60} for text "
                f"{position}. It must return groups of words, such as [['not', 'good'], ['plot']]."
            )
        groups.append(words)
    return groups


def pack(nodes: Nodes, kinds: dict[str, Members]) -> PackedHypergraphs:
    """Number each text's hyperedges, kind after kind, and drop repeated memberships."""
    num_texts, stride = len(nodes.ptr) - 1, max(len(nodes.key), 1)
    hyperedge_texts, hyperedge_types, numbers, entries = [], [], [], []
    total = 0
    for type_id, members in enumerate(kinds.values()):
        groups, first, hyperedge = np.unique(members.group, return_index=True, return_inverse=True)
        hyperedge_texts.append(nodes.text[members.node[first]])
        numbers.append(groups - members.first_group[hyperedge_texts[-1]])
        hyperedge_types.append(np.full(len(first), type_id, dtype=np.int32))
        entries.append((hyperedge + total, members.node))
        total += len(first)

    text = np.concatenate(hyperedge_texts)
    order = np.argsort(text, kind="stable")
    hyperedge_ptr = pointers(np.bincount(text, minlength=num_texts))
    rank = np.argsort(order)
    keys = np.sort(np.concatenate([rank[hyperedge] * stride + node for hyperedge, node in entries]))
    hyperedge, node = np.divmod(keys[np.diff(keys, prepend=-1) > 0], stride)
    entry_text = nodes.text[node]
    local = [node - nodes.ptr[entry_text], hyperedge - hyperedge_ptr[entry_text]]
    return PackedHypergraphs(
        word=nodes.word.astype(np.int32),
        word_count=nodes.count.astype(np.int32),
        node_ptr=nodes.ptr,
        hyperedge_type=np.concatenate(hyperedge_types)[order],
        hyperedge_number=np.concatenate(numbers).astype(np.int32)[order],
        hyperedge_ptr=hyperedge_ptr,
        entries=np.array(local, dtype=np.int32),
        entry_ptr=pointers(np.bincount(entry_text, minlength=num_texts)),
        kinds=tuple(kinds),
    )
