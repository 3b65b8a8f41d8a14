"""A trained region proposal network as a `Proposer`."""

from typing import Any

import numpy as np
import torch

from boxwright.core.card import Card
from boxwright.media.pictures import Picture, Pixels
from boxwright.media.scaling import scale_picture
from boxwright.nn.region_proposals import NMS_IOU
from boxwright.proposals.proposer import LARGEST_SIZE, Proposer
from boxwright.runtime.network_detector import longer_side


class NetworkProposer(Proposer):
    """The first stage of `network`, a Faster R-CNN whose model card is `card`."""

    def __init__(self, network: Any, card: Card) -> None:
        super().__init__(card.model, min(card.size, LARGEST_SIZE), NMS_IOU)
        self.network, self.trained = network.eval(), card

    @torch.inference_mode()
    def scored_boxes(self, pixels: Pixels) -> tuple[np.ndarray, np.ndarray]:
        height, width = pixels.shape[:2]
        scaled = scale_picture(Picture(pixels, width, height), longer_side(self.trained, width, height))
        boxes, scores = self.network.at_its_sizes(self.network.propose, torch.tensor(scaled[None]))
        real = scores[0, :, 0] > 0
        zoom = max(height, width) / max(scaled.shape[:2])
        return boxes[0, real].numpy() * zoom, scores[0, real, 0].numpy()
