"""HyperGAT from its layers, in a plain PyG training loop, on the embedded movie reviews."""

import torch
import torch.nn.functional as F
from torch import Tensor
from torch_geometric.loader import DataLoader
from torch_geometric.nn import global_mean_pool

from pyg_stc.data import Hypergraph
from pyg_stc.datasets import TextDataset, load_mr
from pyg_stc.nn import HyperGATConv


class Network(torch.nn.Module):
    def __init__(self, num_words: int, num_classes: int, width: int = 64) -> None:
        super().__init__()
        self.embedding = torch.nn.Embedding(num_words, width)
        torch.nn.init.normal_(self.embedding.weight, std=0.02)
        self.first = HyperGATConv(width, width, scoring="gat")
        self.second = HyperGATConv(width, width, scoring="gat")
        self.classifier = torch.nn.Linear(width, num_classes)

    def forward(self, batch: Hypergraph) -> Tensor:
        incidence = batch.incidence()  # sorted once, for both layers
        x = F.dropout(self.embedding(batch.x), 0.5, self.training)
        x = x + F.elu(self.first(x, incidence))
        x = x + F.elu(self.second(x, incidence))
        logits: Tensor = self.classifier(global_mean_pool(x, batch.batch, batch.num_graphs))
        return logits


torch.manual_seed(0)
train = TextDataset(*load_mr("train"))
test = TextDataset(*load_mr("test"), train=train)
model = Network(train.num_words, train.num_classes)
optimizer = torch.optim.Adam(model.parameters(), lr=1e-3, fused=True)

for epoch in range(1, 3):
    total = 0.0
    for batch in DataLoader(train, batch_size=64, shuffle=True):
        optimizer.zero_grad()
        loss = F.cross_entropy(model(batch), batch.y)
        loss.backward()
        optimizer.step()
        total += loss.item() * batch.num_graphs
    print(f"Epoch {epoch}: loss {total / len(train):.3f}")

model.eval()
with torch.no_grad():
    right = sum(int((model(b).argmax(1) == b.y).sum()) for b in DataLoader(test, batch_size=512))
print(f"Test accuracy: {right / len(test):.1%}")
