import pickle

import pytest
import torch
from torch_geometric.loader import DataLoader

from pyg_stc.datasets import MR, FewShotDataset, TextDataset
from pyg_stc.datasets.corpus import Corpus
from pyg_stc.graphs import HypergraphBuilder, WordGraphBuilder
from pyg_stc.models import SimpleSTC
from pyg_stc.text import tokenize
from tests.corpus import make_corpus, theme_vectors


def words_of(dataset):
    return [{dataset.builder.words_[word] for word in graph.x} for graph in dataset]


def contents(dataset):
    names = ("x", "hyperedge_index", "hyperedge_type", "word_count", "y")
    return [[graph[name].tolist() for name in names] + [graph.hyperedge_kinds] for graph in dataset]


def test_graphs_texts_and_labels_stay_together():
    texts, labels = make_corpus(30)
    dataset = TextDataset(texts, labels).shuffle()[5:20]
    assert words_of(dataset) == [set(tokenize(text)) for text in dataset.texts]
    assert dataset.labels == [labels[texts.index(text)] for text in dataset.texts]
    y = torch.cat([batch.y for batch in DataLoader(dataset, batch_size=4)])
    assert [dataset.classes[place] for place in y] == dataset.labels
    assert y.equal(dataset.y)
    assert contents(pickle.loads(pickle.dumps(dataset))) == contents(dataset)


def test_later_texts_share_the_training_builder():
    builder = HypergraphBuilder(num_topics=0)
    train = TextDataset(["red fox", "blue sea"], ["b", "a"], builder=builder)
    test = TextDataset(["red zebra", ""], ["b", "b"], train=train)
    assert (words_of(test), test.y.tolist(), test.num_classes) == ([{"red"}, set()], [1, 1], 2)
    assert TextDataset(["sea"], train=train)[0].y is None
    assert not hasattr(builder, "vocabulary_")
    with pytest.raises(ValueError, match=r"labels\[0\] is 'c', a class with no training text"):
        TextDataset(["red"], ["c"], train=train)


def test_benchmark_builder_sees_the_training_split_only(tmp_path, monkeypatch):
    corpus = Corpus(
        ["red fox", "blue sea", "red zebra"], ["a", "b", "a"], ["train", "train", "test"]
    )
    monkeypatch.setattr(MR, "_parse", lambda paths: corpus)
    assert words_of(MR(tmp_path, split="test")) == [{"red"}]
    assert MR(tmp_path, "all").texts == corpus.texts
    with pytest.raises(ValueError, match="split='dev'"):
        MR(tmp_path, "dev")


def test_cache_is_keyed_on_content_and_settings(tmp_path, monkeypatch):
    texts, labels = make_corpus(12)
    fits, fit = [], HypergraphBuilder._build
    monkeypatch.setattr(HypergraphBuilder, "_build", lambda *args: fits.append(1) or fit(*args))

    def builds(texts=texts, **settings):
        builder, before = HypergraphBuilder(**settings), len(fits)
        cached = TextDataset(texts, labels, builder=builder, root=tmp_path)
        count = len(fits) - before
        assert contents(cached) == contents(TextDataset(texts, labels, builder=builder))
        return count

    assert [builds(), builds(), builds(window=2), builds(["Other.", *texts[1:]])] == [1, 0, 1, 1]
    assert [builds(stop_words={"the", "a"}) for _ in range(2)] == [1, 0]
    assert [builds(tokenizer=tokenizer) for tokenizer in (str.split, lambda text: [text])] == [1, 1]
    files = [path for path in tmp_path.rglob("*") if path.is_file()]
    assert {path.suffix for path in files} == {".json", ".safetensors"}
    for path in files:
        path.write_bytes(path.read_bytes()[:40])
    assert [builds(), builds()] == [1, 0]


@pytest.mark.parametrize("saved_pool", [False, True])
def test_few_shot_dataset_trains_simplestc(saved_pool, tmp_path):
    texts, labels = make_corpus(90)
    texts = [f"{text} own{row}" for row, text in enumerate(texts)]
    if saved_pool:
        WordGraphBuilder().build(make_corpus(50, seed=1)[0]).save(tmp_path)
    pool = tmp_path if saved_pool else None
    few = FewShotDataset(
        TextDataset(texts, labels), 4, pool=pool, vectors=theme_vectors(), normalize_words=True
    )
    assert [data["text"].num_nodes for data in few] == [12, 12, 66]
    for data, rows in zip(few, few.rows, strict=True):
        assert [few.classes[place] for place in data["text"].y] == [labels[row] for row in rows]
    own = {word for word in few.builder.words_ if word.startswith("own")}
    assert own == (set() if saved_pool else {f"own{row}" for row in few.rows[0]})

    model = SimpleSTC(few.num_words, few.num_classes, dropout=0.0)
    optimizer = torch.optim.Adam(model.parameters(), 0.01)
    for _ in range(20):
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(model(few.train), few.train["text"].y).backward()
        optimizer.step()
    assert model.eval()(few.train, few.test).argmax(1).eq(few.test["text"].y).float().mean() > 0.7
