import math

import pytest
import torch

from boxwright.core.errors import InputError
from boxwright.networks.sprint import Sprint
from boxwright.nn.network import Recipe, Targets
from boxwright.training.hardware import choose_device
from boxwright.training.optimizer import orthogonalise
from boxwright.training.trainer import Trainer


def test_orthogonalising_approaches_the_svds_answer():
    matrices = torch.randn(3, 16, 40, generator=torch.manual_seed(0)) * torch.logspace(0, 1, 16)[:, None]
    left, _, right = torch.linalg.svd(matrices, full_matrices=False)
    singular_values = left.mT @ orthogonalise(matrices) @ right.mT
    torch.testing.assert_close(singular_values, torch.eye(16).expand(3, -1, -1), atol=0.4, rtol=0)


def test_no_step_is_taken_on_a_loss_that_is_not_finite():
    trainer = Trainer(Sprint(1, pretrained=False), Recipe(), torch.device("cpu"))
    zero = torch.zeros(1, dtype=torch.long)
    batch = torch.randint(256, (2, 64, 64, 3), dtype=torch.uint8)
    targets = Targets(zero, torch.tensor([[8.0, 8, 40, 40]]), zero, zero.bool())
    before = [weight.clone() for weight in trainer.network.parameters()]

    poison = trainer.network.neck.lateral[0].conv.register_forward_hook(lambda _, __, out: out * math.inf)
    assert math.isnan(trainer.learn(batch, targets, 0, 0.5))
    assert all(map(torch.equal, before, trainer.network.parameters()))
    assert all(value.isfinite().all() for value in trainer.state_dict().values())

    poison.remove()
    assert math.isfinite(trainer.learn(batch, targets, 1, 0.5))
    assert not torch.equal(before[-1], list(trainer.network.parameters())[-1])


@pytest.mark.parametrize(
    ("name", "cause"), [("tpu", "unknown"), ("cuda:x", "unknown"), ("cuda:99", "not available")]
)
def test_a_device_that_is_not_there_is_refused(name, cause):
    with pytest.raises(InputError, match=cause):
        choose_device(name)


def test_mps_is_chosen_by_name_where_it_exists(monkeypatch):
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    assert choose_device("MPS") == torch.device("mps")
    assert choose_device(None).type != "mps"
