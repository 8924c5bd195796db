"""Every number behind learning from few labels. `benchmarks.few_labels --tune` scores them."""

from dataclasses import dataclass, fields

from pyg_stc.text.inputs import check_count, check_number


@dataclass(frozen=True, kw_only=True)
class FewLabelSettings:
    max_labels: int = 10  # a class; with more, training SimpleSTC does as well, or better on tone
    max_nodes: int = 20_000  # unlabelled texts in the graph, whose cost grows with their square

    lsa_channels: int = 128
    lsa_weight: float = 0.3  # beside a pretrained vector of length 1; it joins texts by rare words
    vector_weight: float = 0.5  # of word vectors beside an encoder

    neighbors: int = 10
    max_steps: int = 5  # of smoothing
    step_share: float = 0.8  # of a text's vector that its neighbours replace in a step
    own_weight: float = 0.3  # of a new text's own vector, beside its edges' cubed cosines

    rounds: int = 8  # of self-training
    temperature: float = 0.05  # on the cosines that share a text among the classes
    description_weight: float = 3.0  # in labelled texts
    anchor_weight: float = 0.4  # keeps a prototype near its labelled texts and its description
    min_agreement: float = 0.3  # Cohen's kappa; with less, the graph follows something else
    min_agreement_with_labels: float = 0.5  # texts agree with their graph more than names do

    pseudo_label_weight: float = 0.03  # for the partners, where a true label has 1
    graph_prior: float = 4.0  # factors on the scores, unless enough texts are held out
    partner_prior: float = 2.5
    texts_for_partner: int = 20  # a class; a partner that has seen fewer counts for less
    min_texts_for_calibration: int = 100  # fewer, picked as typical, make a model too sure

    def __post_init__(self) -> None:
        for one in fields(self):
            value = {one.name: getattr(self, one.name)}
            if one.type is int:
                check_count(
                    int(
                        one.name in ("neighbors", "max_nodes", "lsa_channels", "texts_for_partner")
                    ),
                    **value,
                )
            else:
                check_number(**value)
