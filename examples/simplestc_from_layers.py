"""SimpleSTC from its layers, on HeteroData, with 200 labelled movie reviews a class.

Offline there are no pretrained word vectors, which is where most of its accuracy comes from. Give
FewShotDataset vectors="glove-6b" to download some.
"""

import torch
import torch.nn.functional as F
from torch import Tensor
from torch_geometric.data import HeteroData

from pyg_stc.datasets import MR, FewShotDataset
from pyg_stc.nn import TextGraphConv, TfidfPooling, WordGraphConv, cosine_graph

SHOTS = 200


class Network(torch.nn.Module):
    def __init__(self, num_words: int, num_classes: int, width: int = 64) -> None:
        super().__init__()
        self.first_words = WordGraphConv(num_words, width)
        self.second_words = WordGraphConv(width, width)
        self.pool = TfidfPooling()
        self.text_conv = TextGraphConv(-1, width, normalize=True)
        self.own_path = torch.nn.LazyLinear(width)
        self.classifier = torch.nn.Linear(width, num_classes)

    def forward(self, train: HeteroData, new: HeteroData) -> Tensor:
        """Logits for ``new``, each of whose texts is joined to the training texts alone."""
        graph = train["word", "cooccurs", "word"]
        words = self.first_words(None, graph.edge_index, graph.edge_weight).relu()  # one-hot input
        words = self.second_words(words, graph.edge_index, graph.edge_weight)
        words = F.dropout(words, 0.5, self.training)
        if "x" in train["word"]:
            words = torch.cat([words, train["word"].x], dim=1)
        known, texts = self.texts(words, train), self.texts(words, new)
        edge_index, edge_weight = cosine_graph(known, texts, threshold=0.6, max_neighbors=16)
        hidden = self.text_conv((known, texts), edge_index, edge_weight) + self.own_path(texts)
        logits: Tensor = self.classifier(hidden)
        return logits

    def texts(self, words: Tensor, data: HeteroData) -> Tensor:
        edges, size = data["word", "in", "text"], (len(words), data["text"].num_nodes)
        pooled: Tensor = self.pool((words, None), edges.edge_index, edges.edge_weight, size)
        return pooled


@torch.no_grad()
def accuracy(data: HeteroData) -> float:
    return float((model.eval()(few.train, data).argmax(1) == data["text"].y).float().mean())


torch.manual_seed(0)
few = FewShotDataset(
    MR.read(), SHOTS, extra_words=True, word_neighbors=8, normalize_words=True, norm="l2"
)
model = Network(few.num_words, few.num_classes)
optimizer = torch.optim.Adam(model.parameters(), lr=0.005)

best = (0.0, 0.0)
for epoch in range(1, 41):
    optimizer.zero_grad()
    loss = F.cross_entropy(model.train()(few.train, few.train), few.train["text"].y)
    loss.backward()
    optimizer.step()
    if epoch % 5 == 0:
        validation = accuracy(few.validation)
        print(f"Epoch {epoch}: loss {loss.item():.3f}, validation accuracy {validation:.1%}")
        best = (validation, accuracy(few.test)) if validation > best[0] else best
print(f"Test accuracy at the best of these: {best[1]:.1%}, where guessing gets half")
