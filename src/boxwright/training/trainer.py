"""The state of a run, and one step of learning."""

import bisect
import copy
import math
from collections.abc import Mapping, Sequence

import torch
from torch import Tensor

from boxwright.nn.network import Network, Recipe, Targets
from boxwright.nn.storage import prefixed, section
from boxwright.training.hardware import has_bfloat16, tune_for_training
from boxwright.training.optimizer import Optimizer

WARM_UP = 0.04  # share of the run over which the learning rate rises
AVERAGE_OVER = 0.05  # the average of the weights looks back over this share of the steps so far
AVERAGE_EVERY = 4


def learning_rate(progress: float) -> float:
    """A share of the peak rate: a short rise, then a straight fall to almost nothing."""
    return max(0.02, min(progress / WARM_UP, (1 - progress) / (1 - WARM_UP)))


def stage_at(progress: float, ends: Sequence[float]) -> tuple[int, float]:
    """Which stage a run is in, and how far through it."""
    stage = bisect.bisect(ends[:-1], progress)
    start = ends[stage - 1] if stage else 0.0
    return stage, (progress - start) / (ends[stage] - start)


class Trainer:
    """Holds the network that learns, and `average`, its moving average, which is the one to use."""

    def __init__(self, network: Network, recipe: Recipe, device: torch.device) -> None:
        self.recipe, self.device, self.bfloat16 = recipe, device, has_bfloat16(device)
        self.network = network.to(device, memory_format=torch.channels_last).train()  # type: ignore[call-overload]
        self.average = copy.deepcopy(self.network).eval().requires_grad_(False)
        tune_for_training(self.network, device)
        dtype = torch.bfloat16 if self.bfloat16 else torch.float32
        self.optimizer = Optimizer(self.network, recipe, dtype)
        self._weights = [weight for weight in self.network.parameters() if weight.requires_grad]
        self._current, self._averaged = (
            [value for value in model.state_dict().values() if value.is_floating_point()]
            for model in (self.network, self.average)
        )

    def learn(self, pictures: Tensor, targets: Targets, step: int, progress: float) -> float:
        """Take one step and return its loss. If loss or gradient is not finite, take none and return NaN."""
        targets = Targets(*(column.to(self.device) for column in targets))
        self.network.stage, progress = stage_at(progress, self.recipe.stages)
        with torch.autocast(self.device.type, torch.bfloat16, enabled=self.bfloat16):
            loss = self.network.loss(pictures.to(self.device), targets)
        loss.backward()
        norm = torch.nn.utils.clip_grad_norm_(self._weights, self.recipe.gradient_limit)
        finite = bool((loss + norm).isfinite())
        if finite:
            self.optimizer.step(learning_rate(progress))
            if step % AVERAGE_EVERY == 0:
                share = min(1.0, AVERAGE_EVERY / (1 + AVERAGE_OVER * step))
                torch._foreach_lerp_(self._averaged, self._current, share)
        else:
            # The forward pass has already fed the bad batch into the batch norms' running statistics.
            for current, averaged in zip(self._current, self._averaged, strict=True):
                current.copy_(torch.where(current.isfinite(), current, averaged))
        for weight in self._weights:
            weight.grad = None
        return loss.item() if finite else math.nan

    def state_dict(self) -> dict[str, Tensor]:
        return (
            prefixed(self.network.state_dict(), "network")
            | prefixed(self.average.state_dict(), "average")
            | prefixed(self.optimizer.state_dict(), "optimizer")
        )

    def load_state_dict(self, tensors: Mapping[str, Tensor]) -> None:
        self.network.load_state_dict(section(tensors, "network"))
        self.average.load_state_dict(section(tensors, "average"))
        self.optimizer.load_state_dict(section(tensors, "optimizer"))
