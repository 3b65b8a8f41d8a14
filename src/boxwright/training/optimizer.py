"""Muon for weight matrices and AdamW for the rest.

Muon (Jordan et al., 2024) steps along the momentum with all its singular values set to about one, so that
rare directions learn as fast as common ones. That matters in runs of a few thousand steps.
"""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn

from boxwright.nn.network import Recipe

_NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)  # the published quintic's coefficients


def orthogonalise(matrices: Tensor, steps: int = 5) -> Tensor:
    """Move the singular values of (N, rows, columns) matrices, with rows <= columns, close to one."""
    a, b, c = _NEWTON_SCHULZ
    matrices = matrices / matrices.norm(dim=(1, 2), keepdim=True).clamp(min=1e-7)
    for _ in range(steps):
        gram = matrices @ matrices.mT
        matrices = torch.baddbmm(matrices, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), matrices, beta=a)
    return matrices


class Muon(torch.optim.Optimizer):
    """Unlike torch's own, this takes convolutions, batches equal shapes, and can work in float32."""

    def __init__(self, groups: Iterable[dict[str, Any]], dtype: torch.dtype, momentum: float = 0.9) -> None:
        super().__init__(groups, {"momentum": momentum})
        self.dtype = dtype

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        batches = defaultdict(list)
        for group in self.param_groups:
            for weight in group["params"]:
                if weight.grad is None:
                    continue
                state = self.state[weight]
                if not state:
                    state["momentum"] = torch.zeros_like(weight)
                state["momentum"].lerp_(weight.grad, 1 - group["momentum"])
                ahead = _as_wide_matrix(weight.grad.lerp(state["momentum"], group["momentum"]))
                batches[ahead.shape].append((weight, ahead.to(self.dtype), group))
        for (_, columns), batch in batches.items():
            updates = orthogonalise(torch.stack([ahead for _, ahead, _ in batch]))
            for (weight, _, group), update in zip(batch, updates, strict=True):
                weight.mul_(1 - group["lr"] * group["weight_decay"])
                # This scale gives the update AdamW's typical size, so both share one learning rate.
                _as_wide_matrix(weight).add_(update, alpha=-group["lr"] * 0.2 * columns**0.5)


def _as_wide_matrix(weight: Tensor) -> Tensor:
    """A view of a linear or channels-last convolution weight with no more rows than columns."""
    matrix = weight.movedim(1, -1).view(len(weight), -1)
    return matrix if matrix.shape[0] <= matrix.shape[1] else matrix.T


class Optimizer:
    """Both optimisers as one, over a channels-last network."""

    def __init__(self, network: nn.Module, recipe: Recipe, dtype: torch.dtype) -> None:
        groups: dict[tuple[bool, float, float], list[Tensor]] = defaultdict(list)
        for name, weight in network.named_parameters():
            layer = network.get_submodule(name.rpartition(".")[0])
            # Unless marked, layers with a bias are output layers, whose unrelated rows should not be mixed.
            matrix = isinstance(layer, nn.Conv2d) and layer.groups == 1 and layer.bias is None
            matrix |= getattr(layer, "is_hidden", False) and weight.ndim > 1
            peak = recipe.backbone_rate if "backbone" in name else recipe.rate
            if recipe.class_rate and ("class" in name or "score" in name):
                peak = recipe.class_rate
            decay = recipe.weight_decay if weight.ndim > 1 else 0.0
            if weight.requires_grad:
                groups[matrix and recipe.muon, peak, decay].append(weight)
        settings: dict[bool, list[dict[str, Any]]] = defaultdict(list)
        for (matrix, peak, decay), weights in groups.items():
            settings[matrix].append({"params": weights, "lr": peak, "peak": peak, "weight_decay": decay})
        self.parts: list[torch.optim.Optimizer] = [
            torch.optim.AdamW(settings[False], betas=(0.9, 0.99), fused=True)
        ]
        if settings[True]:
            self.parts.append(Muon(settings[True], dtype))

    def step(self, fraction_of_peak: float) -> None:
        for part in self.parts:
            for group in part.param_groups:
                group["lr"] = group["peak"] * fraction_of_peak
            part.step()

    def state_dict(self) -> dict[str, Tensor]:
        return {
            f"{number}.{weight}.{name}": value
            for number, part in enumerate(self.parts)
            for weight, state in part.state_dict()["state"].items()
            for name, value in state.items()
        }

    def load_state_dict(self, tensors: dict[str, Tensor]) -> None:
        for key, value in tensors.items():
            number, index, name = key.split(".")
            part = self.parts[int(number)]
            weight = [weight for group in part.param_groups for weight in group["params"]][int(index)]
            # The fused update needs its state laid out in memory as the weight is.
            laid_out = torch.empty_like(weight).copy_(value) if value.ndim else value.to(weight.device)
            part.state[weight][name] = laid_out
