import numpy as np
import pytest

from pyg_stc.datasets import k_shot_split, load_mr
from pyg_stc.datasets.splits import holdout_split


@pytest.mark.parametrize("seed", range(5))
def test_holdout_keeps_copies_together_and_every_class_in_training(seed):
    rng = np.random.default_rng(seed)
    numbers = rng.integers(0, 300, 500)
    texts = [f"text {n}" if rng.random() < 0.5 else f" TEXT  {n}" for n in numbers]
    labels = np.append(numbers[:-1] % 4, 9)
    kept, held = holdout_split(texts, labels, 0.2, seed)
    assert sorted([*kept, *held]) == list(range(500))
    assert not set(numbers[kept]) & set(numbers[held])
    assert set(labels[kept]) == set(labels)
    np.testing.assert_allclose(np.bincount(labels[held])[:4], 0.2 * np.bincount(labels)[:4], atol=4)


def test_small_classes_add_up_to_the_share():
    labels = np.arange(200) // 4
    assert len(holdout_split([chr(0x4E00 + row) for row in range(200)], labels, 0.1, 0)[1]) == 20
    assert len(holdout_split([chr(0x4E00 + row) for row in range(200)], labels, 0.0, 0)[1]) == 0


@pytest.mark.parametrize(("split", "each"), [("train", 3554), ("test", 1777)])
def test_embedded_corpus_is_whole(split, each):
    texts, labels = load_mr(split)
    assert (len(texts), labels.count("pos"), labels.count("neg")) == (2 * each, each, each)


def test_k_shot_split_is_balanced_seeded_and_free_of_copies():
    texts, labels = [f"text {row % 40}" for row in range(60)], np.array(["a", "b"] * 30)
    train, validation, test = k_shot_split(texts, labels, 5, random_state=1)
    assert sorted(labels[train]) == sorted(labels[validation]) == ["a"] * 5 + ["b"] * 5
    assert sorted([*train, *validation, *test]) == list(range(40))
    again, other = (k_shot_split(texts, labels, 5, random_state=seed)[0] for seed in (1, 2))
    assert train.tolist() == again.tolist() != other.tolist()
    with pytest.raises(ValueError, match="class 'a' has 20 distinct texts, too few for k=11"):
        k_shot_split(texts, labels, 11, random_state=1)
