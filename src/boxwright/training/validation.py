"""Scoring a network on the validation split while it trains."""

import time

import numpy as np

from boxwright.core.card import Card
from boxwright.datasets.dataset import Split
from boxwright.nn.engine import torch_engine
from boxwright.nn.network import Network
from boxwright.runtime.network_detector import NetworkDetector
from boxwright.runtime.scoring import scored_card
from boxwright.training.picture_cache import CACHE_BYTES, PictureCache

MOST_PICTURES = 500  # enough to rank checkpoints; the run's final score uses the whole split


class Validator:
    def __init__(self, split: Split, size: int) -> None:
        if len(split) > MOST_PICTURES:
            split = split.subset(np.random.default_rng(0).permutation(len(split))[:MOST_PICTURES])
        self.pictures = PictureCache(split, size, CACHE_BYTES // 4)
        self.split = split

    def seconds_per_picture(self, network: Network, card: Card) -> float:
        detector = NetworkDetector(card, torch_engine(network))
        picture = next(filter(None, (self.pictures[index] for index in range(len(self.split)))))
        for _ in range(2):  # the first loads kernels
            started = time.monotonic()
            detector.candidates(picture, 1.0)
        return time.monotonic() - started

    def scored(self, network: Network, card: Card) -> Card:
        """`card` with the network's scores, and its recommended threshold."""
        pictures = (self.pictures[index] for index in range(len(self.split)))
        detector = NetworkDetector(card, torch_engine(network, cache_proposals=True))
        return scored_card(detector, self.split, pictures, network.classifies)
