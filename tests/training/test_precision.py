import math

import pytest
import torch

from boxwright.nn.network import Network, Recipe, Targets
from boxwright.training import trainer
from boxwright.training.hardware import choose_precision

BATCH = torch.ones(2, 8, 8, 3, dtype=torch.uint8), Targets(*torch.zeros(4, 0))


class Scaled(Network):
    def __init__(self, factor):
        super().__init__()
        self.layer, self.factor = torch.nn.Linear(3, 1), factor

    def forward(self, pictures):
        return self.layer(pictures.float())

    def loss(self, pictures, targets):
        output = self(pictures)
        assert output.dtype == torch.float16
        return output.float().mean() * self.factor


@pytest.fixture
def in_float16(monkeypatch):
    monkeypatch.setattr(trainer, "choose_precision", lambda device: torch.float16)
    return lambda factor: trainer.Trainer(Scaled(factor), Recipe(), torch.device("cpu"))


@pytest.mark.parametrize(
    ("generation", "kind"), [(6, torch.float32), (7, torch.float16), (9, torch.bfloat16)]
)
def test_precision_follows_the_gpus_generation(monkeypatch, generation, kind):
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: (generation, 0))
    assert choose_precision(torch.device("cuda")) == kind


def test_a_gradient_too_small_for_float16_arrives_at_its_true_size(in_float16):
    learner = in_float16(2**-20)  # each of 128 outputs gets 2**-27, and float16 ends at 2**-24
    learner.learn(*BATCH, 0, 0.5)
    momentum = learner.optimizer.parts[0].state[learner.network.layer.bias]["exp_avg"]
    assert momentum.item() == pytest.approx(0.1 * 2**-20, rel=0.01)


def test_an_overflow_lowers_the_scale_which_a_checkpoint_keeps(in_float16):
    learner = in_float16(200)  # times 1,024, 512 or 256; float16 ends at 65,504
    assert [math.isfinite(learner.learn(*BATCH, step, 0.5)) for step in range(3)] == [False, False, True]
    resumed = in_float16(200)
    resumed.load_state_dict(learner.state_dict())
    assert math.isfinite(resumed.learn(*BATCH, 3, 0.5))


@pytest.mark.parametrize(("in_hardware", "in_onednn"), [(False, True), (True, False)])
def test_a_cpu_that_would_only_emulate_bfloat16_trains_in_float32(in_hardware, in_onednn, monkeypatch):
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: in_hardware)
    monkeypatch.setattr(torch.ops.mkldnn, "_is_mkldnn_bf16_supported", lambda: in_onednn)
    assert choose_precision(torch.device("cpu")) == torch.float32
