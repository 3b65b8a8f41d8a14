"""Scoring a network on the validation split while it trains."""

import msgspec
import numpy as np

from boxwright.core.card import Card
from boxwright.core.errors import InputError
from boxwright.datasets.dataset import Split
from boxwright.metrics.evaluator import score
from boxwright.nn.engine import torch_engine
from boxwright.nn.network import Network
from boxwright.runtime.detector import SCORING_THRESHOLD
from boxwright.runtime.network_detector import NetworkDetector
from boxwright.training.picture_cache import CACHE_BYTES, PictureCache

MOST_PICTURES = 500  # enough to rank checkpoints; the run's final score uses the whole split


class Validator:
    def __init__(self, split: Split, size: int) -> None:
        if len(split) > MOST_PICTURES:
            split = split.subset(np.random.default_rng(0).permutation(len(split))[:MOST_PICTURES])
        self.pictures = PictureCache(split, size, CACHE_BYTES // 4)
        self.split = split
        if len(self.pictures.unreadable) == len(split):
            raise InputError(f"no validation picture can be read, starting with {split.paths[0]}")

    def scored(self, network: Network, card: Card) -> Card:
        """`card` with the network's scores, and the threshold that gives it the best F1."""
        detector = NetworkDetector(card, torch_engine(network))
        found = {
            index: detector.detect(picture, threshold=SCORING_THRESHOLD)
            for index in range(len(self.split))
            if (picture := self.pictures[index]) is not None
        }
        result = score(self.split.annotations.subset(list(found)), list(found.values()), card.names)
        return msgspec.structs.replace(
            card, scores=dict(result.scores), threshold=float(result.best_threshold)
        )
