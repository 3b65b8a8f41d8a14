"""The state of a run, and one step of learning."""

import bisect
import copy
import math
from collections.abc import Mapping, Sequence

import torch
from torch import Tensor

from boxwright.nn.network import Network, Recipe, Targets
from boxwright.nn.storage import prefixed, section
from boxwright.training.hardware import choose_precision, tune_for_training
from boxwright.training.optimizer import Optimizer
from boxwright.training.torchrun import TorchrunTeam

WARM_UP = 0.04  # share of the run over which the learning rate rises
AVERAGE_OVER = 0.05  # the average of the weights looks back over this share of the steps so far
AVERAGE_EVERY = 4
FIRST_LOSS_SCALE = 1024.0  # low enough that a short run does not open with skipped steps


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

    def __init__(
        self, network: Network, recipe: Recipe, device: torch.device, team: TorchrunTeam | None = None
    ) -> None:
        self.recipe, self.device, self.team, self.precision = recipe, device, team, choose_precision(device)
        self.network = network.to(device, memory_format=torch.channels_last).train()  # type: ignore[call-overload]
        if team:
            team.follow_leader(
                [value for value in network.state_dict().values() if value.is_floating_point()]
            )
        self.average = copy.deepcopy(self.network).eval().requires_grad_(False)
        tune_for_training(self.network, device)
        dtype = torch.bfloat16 if self.precision == torch.bfloat16 else torch.float32
        self.optimizer = Optimizer(self.network, recipe, dtype)
        # Small gradients vanish in float16 unless the loss is enlarged first.
        self.scaler = torch.GradScaler(device.type, FIRST_LOSS_SCALE, enabled=self.precision == torch.float16)
        self._weights = [weight for weight in self.network.parameters() if weight.requires_grad]
        self._current, self._averaged = (
            [value for value in model.state_dict().values() if value.is_floating_point()]
            for model in (self.network, self.average)
        )

    def learn(self, pictures: Tensor, targets: Targets, step: int, progress: float) -> float:
        """Take one step and return its loss. If loss or gradient is not finite, take none and return NaN."""
        is_pinned = self.device.type == "cuda"
        pictures, *columns = (each.to(self.device, non_blocking=is_pinned) for each in (pictures, *targets))
        self.network.stage, progress = stage_at(progress, self.recipe.stages)
        is_mixed = self.precision != torch.float32
        with torch.autocast(self.device.type, self.precision if is_mixed else None, enabled=is_mixed):
            loss = self.network.loss(pictures, Targets(*columns))
        self.scaler.scale(loss).backward()
        for part in self.optimizer.parts:
            self.scaler.unscale_(part)
        self.scaler.update()
        if self.team:
            buffers = [buffer for buffer in self.network.buffers() if buffer.is_floating_point()]
            loss = self.team.average(loss, self._weights, buffers)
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
            | ({"loss_scale": torch.tensor(self.scaler.get_scale())} if self.scaler.is_enabled() else {})
        )

    def load_state_dict(self, tensors: Mapping[str, Tensor]) -> None:
        self.network.load_state_dict(section(tensors, "network"))
        self.average.load_state_dict(section(tensors, "average"))
        self.optimizer.load_state_dict(section(tensors, "optimizer"))
        if self.scaler.is_enabled() and "loss_scale" in tensors:
            self.scaler.load_state_dict(self.scaler.state_dict() | {"scale": tensors["loss_scale"].item()})
