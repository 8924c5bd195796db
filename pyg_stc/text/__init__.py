"""From strings to word ids: tokens, sentences, vocabulary, topics and word vectors."""

from pyg_stc.text.tokenizer import split_sentences, tokenize
from pyg_stc.text.vector_files import load_vectors

__all__ = ["load_vectors", "split_sentences", "tokenize"]
