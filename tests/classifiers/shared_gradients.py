"""Run by each of two processes: a shared step's gradients must be those of the whole batch."""

import copy
from functools import partial

import numpy as np
import torch
import torch.nn.functional as F

from pyg_stc.classifiers._scorers.per_text.documents import Documents
from pyg_stc.classifiers._training.distributed import joined
from pyg_stc.graphs import HypergraphBuilder
from pyg_stc.models import HyperGAT
from tests.corpus import make_corpus

builder = HypergraphBuilder(num_topics=2)
documents = Documents(builder.fit_transform(["", *make_corpus(7)[0]]))
target = torch.arange(8) % 3


def loss(model, rows):
    return F.cross_entropy(model(**documents.inputs(rows, "cpu")), target[rows])


with joined() as processes:
    torch.manual_seed(0)
    alone = HyperGAT(len(builder.words_), 3, embedding_dim=8, init_std=1.0, sparse=True).eval()
    model = copy.deepcopy(alone)
    shared = processes.share_loss(model, partial(loss, model), may_skip_weights=False)
    for rows in (np.arange(8), np.array([3, 0, 5, 1, 2]), np.array([6])):
        for network, step in ((model, shared), (alone, partial(loss, alone))):
            network.zero_grad()
            step(rows).backward()
        for ours, expected in zip(model.parameters(), alone.parameters(), strict=True):
            torch.testing.assert_close(ours.grad.to_dense(), expected.grad.to_dense())
    print("compared batches of 8, 5 and 1")
