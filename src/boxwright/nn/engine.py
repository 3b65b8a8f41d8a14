"""Running a torch network where NumPy arrays are expected."""

import numpy as np
import torch

from boxwright.nn.network import Network
from boxwright.runtime.network_detector import Engine
from boxwright.runtime.outside_proposals import with_proposals


def torch_engine(network: Network, cache_proposals: bool = False) -> Engine:
    device = next(network.parameters()).device
    network.eval()

    @torch.inference_mode()
    def run(*inputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        boxes, scores = network(*(torch.tensor(each, device=device) for each in inputs))
        return boxes.cpu().numpy(), scores.cpu().numpy()

    return with_proposals(run, network.settings, cache_proposals)
