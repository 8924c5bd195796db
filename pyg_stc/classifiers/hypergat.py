"""HyperGAT as a scikit-learn estimator."""

from collections.abc import Iterable

from pyg_stc.classifiers.graph_classifier import GraphClassifier
from pyg_stc.graphs.hypergraph_builder import CustomHyperedges, HypergraphBuilder
from pyg_stc.text.encoder import EncoderSource
from pyg_stc.text.rules import Tokenizer
from pyg_stc.text.vector_files import VectorSource
from pyg_stc.training.targets import ClassWeight


class HyperGATClassifier(GraphClassifier):
    """Classifies texts with a hypergraph attention network, from raw strings.

    ``from_preset("paper")`` and ``from_preset("reference")`` give the published settings.

    Args:
        vectors: Word vectors to start from: a GloVe, word2vec or fastText file, or gensim
            ``KeyedVectors``. Their width replaces ``embedding_dim``.
        standardize_vectors: Centre them, and give each length 1.
        extra_words: Also know the words that only ``vectors`` has, among its first 200,000. They
            keep their vectors, and take two bytes a channel in a saved model.
        encoder: The name or folder of a sentence-transformers model. It stays frozen, and its
            vectors become the features of the sentence hyperedges.
        encoder_prompt: What the encoder expects before each text, such as ``"query: "`` for e5.
        lead_weight: Added to the logarithmic count of each word in a text's first sentence, which
            is often a title, unless that is its only sentence. For ``pooling="weighted"``.
        language: Chooses stop words and stemmer: a name, a code such as ``"de"``, or ``"none"``.
        tokenizer: Maps a string to a list of strings, in place of the built-in tokenizer.
        stop_words: ``True`` drops the language's stop words, and a list drops those words.
        stem: Count all forms of a word as one, where the language has a Snowball stemmer.
        min_count: Drop words that occur less often in the fitted texts.
        sentences: Make a hyperedge of each sentence.
        num_topics: LDA topics, each a hyperedge; or ``"classes"`` for one a class.
        topic_words: How many top words a topic has. They are never stop words.
        window: Make a hyperedge of every run of this many words.
        hyperedges: A function from a text to groups of its words, each group a hyperedge of the
            kind ``"custom"``; or a dict of such functions by kind.
        embedding_dim: Width of the embedding, and of every layer but the last.
        num_layers: Number of layers. With 0, the embeddings are pooled as they are.
        out_channels: Width of the last layer; ``embedding_dim`` by default.
        heads: Attention heads, which share a layer's width.
        scoring: ``"paper"`` or ``"gat"``.
        act: Activation after each layer, or ``None``.
        hyperedge_act: Activation between a layer's hops, or ``None``.
        project_hyperedges: Whether each second hop has its ``W2``.
        residual: Add a fifth of a layer's output to its input, where their widths agree.
        pooling: ``"mean"``, as in the paper. Or ``"weighted"``: a word's TF-IDF is its prior in
            node attention and, times a learned gate, its weight in the document.
        layer_norm: Normalise the document vector.
        norm_init: Start that norm's gain and bias uniform within this bound, and not at 1 and 0.
        dropout: Dropout on the document vector.
        layer_dropout: Dropout between layers.
        hyperedge_dropout: Dropout between a layer's hops.
        logit_dropout: Dropout on attention logits.
        word_dropout: Share of words hidden from ``"weighted"`` pooling and attention in training.
        init_std: Standard deviation of the first embeddings.
        init: How the other weights start: ``"glorot"``, or ``"lazy"``; see ``HyperGAT``.
        optimizer: ``"adam"``; or ``"sparse"``, which is Adam but for the embedding, of which it
            updates only the rows in a batch.
        learning_rate: The first learning rate.
        weight_decay: L2 penalty on the weights that Adam trains.
        batch_size: The most texts in a batch. Batches of very long texts hold fewer.
        epochs: The most epochs. ``"auto"`` is 6, or as many as make 400 steps on a small corpus.
        schedule: ``"linear"`` decay to zero, ``"constant"``, or ``"step"``: a tenth every 3 epochs.
        patience: Stop after this many epochs without a better validation score, if not ``None``.
        monitor: The validation score that chooses the epoch: ``"accuracy"``, ``"loss"``, or
            ``"tempered_loss"``, which is the loss after softening overconfident probabilities.
        validation_fraction: Share of the texts set aside for that. With 0, the last epoch is kept.
        class_weight: ``None``, ``"balanced"``, or a dict from label to weight.
        label_smoothing: Share of each target spread over all classes.
        calibrate: Scale the logits so that the probabilities hold on the validation texts.
        device: ``"auto"`` takes CUDA where there is one.
        random_state: Seeds the validation split and training.
        verbose: Show progress on standard error. ``None`` does so in a terminal or notebook.

    Attributes:
        classes_: The labels, sorted, in the order of the columns of ``predict_proba``.
        history_: Loss and validation scores for each epoch.
        best_epoch_: The epoch whose weights were kept, counting from 1.
        validation_scores_: ``accuracy``, ``macro_f1``, ``majority_share`` and ``num_texts`` on the
            validation texts, or ``None`` if there were none.
        builder_: The fitted ``HypergraphBuilder``.
        model_: The trained ``HyperGAT``.
    """

    _kind = "hypergat"

    def __init__(
        self,
        *,
        vectors: "VectorSource | None" = None,
        standardize_vectors: bool = True,
        extra_words: bool = True,
        encoder: "EncoderSource | None" = None,
        encoder_prompt: str | None = None,
        lead_weight: float = 0.0,
        language: str | None = "english",
        tokenizer: Tokenizer | None = None,
        stop_words: bool | Iterable[str] = False,
        stem: bool = True,
        min_count: int = 1,
        sentences: bool = True,
        num_topics: int | str = 10,
        topic_words: int = 10,
        window: int | None = None,
        hyperedges: CustomHyperedges | None = None,
        embedding_dim: int = 300,
        num_layers: int = 1,
        out_channels: int | None = None,
        heads: int = 1,
        scoring: str = "gat",
        act: str | None = None,
        hyperedge_act: str | None = "relu",
        project_hyperedges: bool = True,
        residual: bool = True,
        pooling: str = "weighted",
        layer_norm: bool = False,
        norm_init: float | None = None,
        dropout: float = 0.3,
        layer_dropout: float = 0.0,
        hyperedge_dropout: float = 0.0,
        logit_dropout: float = 0.0,
        word_dropout: float = 0.2,
        init_std: float = 0.006,
        init: str = "glorot",
        optimizer: str = "sparse",
        learning_rate: float = 1e-3,
        weight_decay: float = 0.0,
        schedule: str = "linear",
        batch_size: int = 32,
        epochs: int | str = "auto",
        patience: int | None = 3,
        monitor: str = "tempered_loss",
        validation_fraction: float = 0.1,
        class_weight: ClassWeight = None,
        label_smoothing: float = 0.1,
        calibrate: bool = True,
        device: str = "auto",
        random_state: int | None = 0,
        verbose: bool | None = None,
    ) -> None:
        self._keep_arguments(locals())

    @property
    def builder_(self) -> HypergraphBuilder:
        builder: HypergraphBuilder = self._graph.builder
        return builder
