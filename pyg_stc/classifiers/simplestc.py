"""SimpleSTC as a scikit-learn estimator."""

from collections.abc import Iterable

from pyg_stc.classifiers.graph_classifier import GraphClassifier
from pyg_stc.graphs import WordGraph
from pyg_stc.graphs.word_graph_builder import Pool
from pyg_stc.text.encoder import EncoderSource
from pyg_stc.text.rules import Tokenizer
from pyg_stc.text.vector_files import VectorSource
from pyg_stc.text.vocabulary import Vocabulary
from pyg_stc.training.targets import ClassWeight


class SimpleSTCClassifier(GraphClassifier):
    """Classifies short texts from few labels, with a word graph and a learned text graph.

    ``from_preset("paper")`` and ``from_preset("reference")`` give the published settings. A fitted
    classifier needs neither pool nor vectors. A pool that is a built graph keeps its own settings
    from ``language`` to ``min_count``.

    Args:
        pool: Unlabelled text to build the word graph from: texts, a file, a
            ``WordGraph`` or the folder of a saved one. By default, the
            training texts. ``unlabeled`` texts join it, unless it is a built graph, and the text
            graph in any case.
        vectors: Word vectors: a GloVe, word2vec or fastText file, or gensim ``KeyedVectors``. By
            default they are learned from the pool.
        encoder: The name or folder of a sentence-transformers model. It stays frozen, and its
            vectors join the features of the text graph's nodes.
        encoder_prompt: What the encoder expects before each text, such as ``"query: "`` for e5.
        encoder_weight: Their length, after centring. That of the word features is about 1.
        max_unlabeled: The most ``unlabeled`` texts that join the text graph, drawn at random.
        language: Chooses stop words and stemmer: a name, a code such as ``"de"``, or ``"none"``.
        tokenizer: Maps a string to a list of strings, in place of the built-in tokenizer.
        stop_words: ``True`` drops the language's stop words, and a list drops those words.
        window: Words in the sliding window that counts which words occur together.
        min_count: Drop words that occur less often. ``"auto"`` grows with the pool, from 1 to 10
            at two million tokens.
        standardize_vectors: Centre them, and scale their mean length to 1.
        pool_vectors: The length of the learned vectors that are put beside given ones.
        extra_words: Also count words that the pool lacks, stop words included: those of the fitted
            texts, and then those that have a vector. They have no word-to-word edges.
        word_neighbors: Keep only so many of the heaviest edges into each word.
        normalize_words: Scale the word graph symmetrically by its degrees.
        idf: Count document frequencies in the ``"pool"`` or in the fitted ``"texts"``.
        idf_power: The exponent of the IDF.
        norm: Scale each text's weights to an ``"l1"`` or ``"l2"`` norm of 1, or ``None``.
        embedding_dim: Width of the word layers.
        hidden_channels: Width of the text layers. ``None`` starts them as the identity.
        project: Put a linear layer to ``hidden_channels`` before the cosine.
        center: Take cosines about the mean training text, so that what all share joins none.
        threshold: The cosine above which texts are joined. ``"auto"`` is 0.6, or 0.2 where there
            are unlabelled texts.
        edge_weights: ``"margin"`` is the cosine less the threshold, ``"cosine"`` all of it, and
            ``"cubed"`` its cube.
        max_neighbors: The most neighbours that a text has.
        normalize: Divide each text's edge weights by their sum.
        relu: Put a ReLU between the text layers.
        dropout: Dropout before and after the text layers.
        embedding_dropout: Dropout on the output of the word layers.
        learning_rate: The first learning rate of the last, linear layer.
        word_rate: The word layers' share of ``learning_rate``.
        text_rate: The text layers' share. With few labels they overfit at the classifier's rate.
        weight_decay: The L2 penalty. ``"auto"`` is 0.3 divided by the number of training texts.
        batch_size: The most texts in a batch. The text graph of a step joins those of its batch.
        epochs: The most epochs. ``"auto"`` is 6, or as many as make 100 steps.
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
        model_: The trained model, folded into one word table.
        coverage_: The number of distinct ``"words"`` in the training texts, and how many of those
            the ``"pool"`` and the ``"vectors"`` have.
    """

    _kind = "simplestc"

    def __init__(
        self,
        *,
        pool: Pool | WordGraph | None = None,
        vectors: "VectorSource | None" = None,
        encoder: "EncoderSource | None" = None,
        encoder_prompt: str | None = None,
        encoder_weight: float = 1.5,
        max_unlabeled: int = 20_000,
        language: str | None = "english",
        tokenizer: Tokenizer | None = None,
        stop_words: bool | Iterable[str] = True,
        window: int = 5,
        min_count: int | str = "auto",
        standardize_vectors: bool = True,
        pool_vectors: float = 0.5,
        extra_words: bool = True,
        word_neighbors: int | None = 32,
        normalize_words: bool = True,
        idf: str = "pool",
        idf_power: float = 0.5,
        norm: str | None = "l2",
        embedding_dim: int = 32,
        hidden_channels: int | None = None,
        project: bool = False,
        center: bool = True,
        threshold: float | str = "auto",
        edge_weights: str = "margin",
        max_neighbors: int | None = 32,
        normalize: bool = True,
        relu: bool = False,
        dropout: float = 0.15,
        embedding_dropout: float = 0.5,
        learning_rate: float = 0.02,
        word_rate: float = 0.05,
        text_rate: float = 0.001,
        weight_decay: float | str = "auto",
        schedule: str = "linear",
        batch_size: int = 256,
        epochs: int | str = "auto",
        patience: int | None = 30,
        monitor: str = "tempered_loss",
        validation_fraction: float = 0.1,
        class_weight: ClassWeight = None,
        label_smoothing: float = 0.2,
        calibrate: bool = True,
        device: str = "auto",
        random_state: int | None = 0,
        verbose: bool | None = None,
    ) -> None:
        self._keep_arguments(locals())

    @property
    def coverage_(self) -> dict[str, int]:
        return dict(self._graph.coverage)

    @property
    def vocabulary_(self) -> Vocabulary:
        vocabulary: Vocabulary = self._graph.vocabulary
        return vocabulary
