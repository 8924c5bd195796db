import pytest
import torch

from tests.corpus import FILLER, THEMES


def save_encoder(folder, seed=0):
    """A one-layer BERT with random weights, which knows the generated corpus's words."""
    library = pytest.importorskip("sentence_transformers")
    from transformers import BertConfig, BertModel, BertTokenizerFast

    words = [word for theme in THEMES.values() for word in theme]
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", ".", *words, *FILLER]
    sizes = {"hidden_size": 24, "num_hidden_layers": 1, "intermediate_size": 24}
    torch.manual_seed(seed)
    config = BertConfig(vocab_size=len(tokens), max_position_embeddings=32, **sizes)
    BertModel(config).save_pretrained(folder)
    vocabulary = {token: number for number, token in enumerate(tokens)}
    BertTokenizerFast(vocabulary, model_max_length=32).save_pretrained(folder)
    library.SentenceTransformer(str(folder)).save(str(folder))
    return folder
