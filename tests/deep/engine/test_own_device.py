"""A reader's own code costs the same on a GPU as on the CPU, and its leak is caught on both."""

import pytest
import torch
from torch import nn
from torch.nn.functional import cross_entropy

from forgetlib import deep
from tests.deep.engine.test_own_code import batches

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")


class Attending(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = nn.TransformerEncoderLayer(16, 2, 32, dropout=0.0, batch_first=True)

    def forward(self, tokens):
        return self.layer(tokens)


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = nn.LSTM(16, 16, batch_first=True)

    def forward(self, tokens):
        return self.layer(tokens)[0]


def convolution():
    return nn.Sequential(nn.Conv1d(8, 8, 3, padding=1), nn.BatchNorm1d(8), nn.Dropout(0.1))


def train(model, data, budget):
    device, optimiser = next(model.parameters()).device, torch.optim.Adam(model.parameters(), 0.02)
    for inputs, labels in batches(data, budget):
        optimiser.zero_grad()
        cross_entropy(model(inputs.to(device)), labels.to(device)).backward()
        optimiser.step()


def go_on(model, retain, forget, budget):
    train(model.train(), retain, budget)


@pytest.mark.parametrize("body", [convolution, Attending, Recurrent])
def test_own_code_runs_on_cuda(body):
    generator = torch.Generator().manual_seed(0)
    inputs = torch.randn(260, 8, 16, generator=generator)
    labels = torch.randint(3, (260,), generator=generator)
    on_cpu, on_gpu = (
        deep.audit_unlearning(
            lambda: nn.Sequential(body(), nn.Flatten(), nn.Linear(128, 3)),
            data=(inputs[:180], labels[:180]),
            unseen=(inputs[180:], labels[180:]),
            forget=50,
            epochs=10,
            train=train,
            unlearn=go_on,
            budgets=[0.5],
            seeds=2,
            device=device,
        )
        for device in ("cpu", "cuda")
    )
    assert on_gpu.runs["cost"].tolist() == pytest.approx(on_cpu.runs["cost"].tolist(), rel=0.02)
    assert deep.audit_table(on_gpu).set_index("method")["trace"]["nothing"] == "caught"
