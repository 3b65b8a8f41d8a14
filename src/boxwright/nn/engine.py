"""Running a torch network where NumPy arrays are expected."""

import numpy as np
import torch

from boxwright.nn.network import Network
from boxwright.runtime.network_detector import Engine


def torch_engine(network: Network) -> Engine:
    device = next(network.parameters()).device
    network.eval()

    @torch.inference_mode()
    def run(pictures: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        boxes, scores = network(torch.tensor(pictures, device=device))
        return boxes.cpu().numpy(), scores.cpu().numpy()

    return run
