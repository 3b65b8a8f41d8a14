"""Training in several processes that `torchrun` started, connected by Accelerate.

Each process takes a batch of its own, and all then step along the mean gradient, so their weights stay equal.
PyTorch's DistributedDataParallel is not used, as it wants `forward` to be what is trained.
"""

import atexit
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta

import torch
from torch import Tensor

from boxwright.core.errors import FailureError, InputError
from boxwright.runtime.team import Team, Value, launched_as
from boxwright.training.hardware import choose_device

LONGEST_WAIT = timedelta(hours=3)  # the others wait while the leader scores and exports


class TorchrunTeam(Team):
    def __init__(self, device: str | None) -> None:
        from accelerate import PartialState

        on_cpu = choose_device(device).type == "cpu"
        if (device or "auto").lower() not in ("auto", "cpu", "cuda"):
            raise InputError(f"under torchrun, --device is cpu or cuda (a GPU for each), not {device}")
        here = int(os.environ.get("LOCAL_WORLD_SIZE", 0))
        if not on_cpu and here > (gpus := torch.cuda.device_count()):
            raise InputError(f"torchrun started {here} processes for {gpus} GPUs: start one for each GPU")
        if here == launched_as()[1] and sys.platform in ("linux", "darwin"):
            for library in ("GLOO", "NCCL"):  # on one machine, nothing need listen on the network
                os.environ.setdefault(f"{library}_SOCKET_IFNAME", "lo" if sys.platform == "linux" else "lo0")

        state = PartialState(cpu=on_cpu, backend="gloo" if on_cpu else "nccl", timeout=LONGEST_WAIT)
        atexit.register(state.destroy_process_group)
        self.rank, self.size, self.device = state.process_index, state.num_processes, state.device

    def gather(self, value: Value) -> list[Value]:
        from accelerate.utils import gather_object

        with _lost_member():
            return gather_object([value])

    def agree(self, seconds: float, stop: bool) -> tuple[float, bool]:
        mine = torch.tensor([seconds * self.leads, stop], dtype=torch.float64, device=self.device)
        seconds, stops = self._sum(mine).tolist()
        return seconds, stops > 0

    @torch.no_grad()
    def average(self, loss: Tensor, weights: Sequence[Tensor], buffers: Sequence[Tensor]) -> Tensor:
        """Replace the gradients with their mean and the buffers with the leader's; return the mean loss.

        A weight that no process used keeps no gradient, so the optimiser leaves it alone as in one process.
        What is not finite in one process reaches all, and so all skip the step.
        """
        used = torch.tensor([weight.grad is not None for weight in weights], device=self.device).float()
        gradients = [torch.zeros_like(weight) if weight.grad is None else weight.grad for weight in weights]
        loss = loss.detach().float()
        means = [loss, used, *gradients]
        parts = [
            *(part / self.size for part in means),
            *(buffer if self.leads else torch.zeros_like(buffer) for buffer in buffers),
        ]
        totals = self._sum(torch.cat([part.reshape(-1) for part in parts]))
        for tensor, total in zip([*means, *buffers], totals.split([p.numel() for p in parts]), strict=True):
            tensor.copy_(total.view(tensor.shape))
        for weight, gradient, is_used in zip(weights, gradients, used.tolist(), strict=True):
            weight.grad = gradient if is_used else None
        return loss

    @torch.no_grad()
    def follow_leader(self, tensors: Sequence[Tensor]) -> None:
        """Make `tensors` the leader's. Equal seeds do not give equal weights on unlike machines."""
        for tensor in tensors:
            tensor.copy_(self._sum((tensor if self.leads else torch.zeros_like(tensor)).contiguous()))

    def _sum(self, tensor: Tensor) -> Tensor:
        from accelerate.utils import reduce

        with _lost_member():
            return reduce(tensor, "sum")


@contextmanager
def _lost_member() -> Iterator[None]:
    try:
        yield
    except torch.OutOfMemoryError:
        raise
    except RuntimeError as error:
        cause = str(error).partition("\n")[0]
        raise FailureError(
            f"contact with another training process was lost; go on with --resume ({cause})"
        ) from error
