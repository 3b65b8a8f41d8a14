"""Augmented training batches. A batch depends on the seed and its step alone, so a run resumes exactly."""

import math
from collections.abc import Iterator
from functools import lru_cache

import cv2
import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from boxwright.core.boxes import box_area
from boxwright.datasets.dataset import Split
from boxwright.nn.backbone import PADDING_GREY
from boxwright.nn.network import PROPOSAL, Targets
from boxwright.runtime.outside_proposals import OutsideProposals
from boxwright.training.patches import choose_patch
from boxwright.training.picture_cache import PictureCache
from boxwright.training.plan import Plan

MOSAIC_UNTIL = 0.8  # the run ends on whole pictures, which is what the model will be shown
LEAST_VISIBLE = 0.25  # a box cropped to less than this share of its area is dropped
CROPS_ON_OBJECTS = 0.7
_LUMA = np.array([0.299, 0.587, 0.114])


class Batches:
    def __init__(
        self, split: Split, pictures: PictureCache, plan: Plan, proposals: OutsideProposals | None = None
    ) -> None:
        self.split, self.pictures, self.plan, self.proposals = split, pictures, plan, proposals
        self.per_epoch = math.ceil(len(split) / plan.recipe.batch)
        self._class_weights = np.bincount(split.annotations.labels).clip(1) ** -0.5

    def make(self, step: int, progress: float) -> tuple[Tensor, Targets]:
        """(N, H, W, 3) pictures and their objects. An epoch's last batch is filled up from its first."""
        plan, count = self.plan, self.plan.recipe.batch
        epoch, position = divmod(step, self.per_epoch)
        order = _shuffled(len(self.split), plan.seed, epoch)
        chosen = order.take(position * count + np.arange(count), mode="wrap")
        random = np.random.default_rng([plan.seed, 1, step])
        pictures, targets = self._compose(chosen, progress, random)
        if progress < MOSAIC_UNTIL and (mixed := random.binomial(count, plan.augmentation.mixup)):
            others, more = self._compose(random.integers(len(self.split), size=mixed), progress, random)
            # In NumPy: on a loader thread PyTorch would start more OpenMP threads, which slow every step.
            pixels = pictures.numpy()[:mixed]
            pixels[:] = (pixels >> 1) + (others.numpy() >> 1)
            targets = Targets(*map(torch.cat, zip(targets, more, strict=True)))
        return pictures, targets

    def covering(self, count: int) -> Iterator[tuple[Tensor, Targets]]:
        """`count` batches or more, in which every other picture is there for a class, each class in turn."""
        truth, random = self.split.annotations, np.random.default_rng([self.plan.seed, 2])
        pictures, labels = truth.picture_of_box[~truth.ignored], truth.labels[~truth.ignored]
        homes = [pictures[labels == label] for label in np.unique(labels)]
        size = self.plan.recipe.batch
        chosen = random.integers(len(self.split), size=size * max(count, len(homes)))
        chosen[::2] = [random.choice(homes[turn % len(homes)]) for turn in range(len(chosen[::2]))]
        return (self._compose(batch, 1.0, random) for batch in chosen.reshape(-1, size))

    def _compose(self, chosen: np.ndarray, progress: float, random: Generator) -> tuple[Tensor, Targets]:
        plan, count = self.plan, len(chosen)
        width, height = plan.canvas
        canvases = np.full((count, height, width, 3), PADDING_GREY, np.uint8)
        parts = []
        for slot, (canvas, index) in enumerate(zip(canvases, chosen.tolist(), strict=True)):
            tiles = [(index, 0, 0, width, height)]
            if progress < MOSAIC_UNTIL and random.random() < plan.augmentation.mosaic:
                x, y = (random.uniform(0.3, 0.7, 2) * plan.canvas).astype(int).tolist()
                quarters = [(0, 0, x, y), (x, 0, width, y), (0, y, x, height), (x, y, width, height)]
                sources = random.permutation([index, *random.integers(len(self.split), size=3)]).tolist()
                tiles = [(source, *quarter) for source, quarter in zip(sources, quarters, strict=True)]
            for source, left, top, right, bottom in tiles:
                boxes, labels, ignored = self._paint(canvas[top:bottom, left:right], source, random)
                boxes = (boxes + np.array([left, top, left, top])).astype(np.float32)
                parts.append((np.full(len(boxes), slot), boxes, labels, ignored))
        columns = (torch.from_numpy(np.concatenate(column)) for column in zip(*parts, strict=True))
        return torch.from_numpy(canvases), Targets(*columns)

    def _paint(self, tile: np.ndarray, index: int, random: Generator) -> tuple[np.ndarray, ...]:
        """Fill `tile` with a random view of a picture; return the boxes, labels and ignore flags in it."""
        sample, picture, change = self.split[index], self.pictures[index], self.plan.augmentation
        if picture is None:
            return sample.boxes[:0], sample.labels[:0], sample.ignored[:0]
        stored, room = np.array(picture.pixels.shape[1::-1]), np.array(tile.shape[1::-1])
        zoom = np.full(2, (1 + change.scale) ** random.uniform(-1, 1))
        if change.stretch:
            zoom *= (1 + change.stretch) ** (random.uniform(-1, 1) * np.array([0.5, -0.5]))
        mirrored = random.random(2) < (change.flip, change.vflip)

        boxes = sample.boxes * np.tile(stored / (sample.width, sample.height), 2)
        labels, ignored = sample.labels, sample.ignored
        if self.proposals:
            proposed = self.proposals(picture.pixels)
            boxes = np.concatenate([boxes, proposed])
            labels = np.pad(labels, (0, len(proposed)), constant_values=PROPOSAL)
            ignored = np.pad(ignored, (0, len(proposed)))
        corners = boxes.reshape(-1, 2, 2)
        corners = np.sort(np.where(mirrored, stored - corners, corners), axis=1)
        objects = corners[: len(sample.boxes)]

        if patch := choose_patch(objects.reshape(-1, 4), stored, room / zoom, change, random):
            zoom = room / patch.size
            offset = -patch.corner * zoom
        else:
            offset = self._place(objects.mean(axis=1) * zoom, sample.labels, stored * zoom, room, random)
        extent, corners = stored * zoom, corners * zoom

        # OpenCV puts pixel centres on whole numbers; our boxes put pixel edges there.
        gain = np.where(mirrored, -zoom, zoom)
        matrix = np.column_stack([np.diag(gain), offset + mirrored * extent + (gain - 1) / 2])
        view = cv2.warpAffine(picture.pixels, matrix, room.tolist(), borderValue=(PADDING_GREY,) * 3)
        tile[:] = cv2.transform(view, _colour_matrix(change.colour, random)) if change.colour else view

        whole = (corners + offset).reshape(-1, 4)
        boxes = whole.clip(0, np.tile(room, 2))
        kept = box_area(boxes) > np.where(ignored, 0, LEAST_VISIBLE) * box_area(whole)
        return boxes[kept], labels[kept], ignored[kept]

    def _place(
        self, centres: np.ndarray, labels: np.ndarray, extent: np.ndarray, room: np.ndarray, random: Generator
    ) -> np.ndarray:
        """Where a picture's corner goes: anywhere that wastes little room, mostly with an object in view."""
        slack, margin = room - extent, self.plan.augmentation.shift * np.minimum(room, extent)
        low, high = np.minimum(slack, 0) - margin, np.maximum(slack, 0) + margin
        if len(centres) and random.random() < CROPS_ON_OBJECTS:
            weights = self._class_weights[labels]
            centre = centres[random.choice(len(centres), p=weights / weights.sum())]
            low, high = np.clip([0.1 * room - centre, 0.9 * room - centre], low, high)
        return random.uniform(low, high)


@lru_cache(maxsize=1)
def _shuffled(count: int, seed: int, epoch: int) -> np.ndarray:
    return np.random.default_rng([seed, 0, epoch]).permutation(count)


def _colour_matrix(strength: float, random: Generator) -> np.ndarray:
    """Brightness, contrast and saturation as one 3x4 map of RGB. Hue stays: it often tells classes apart."""
    brightness, contrast, saturation = 1 + strength * random.uniform(-1, 1, 3)
    mix = saturation * np.eye(3) + (1 - saturation) * _LUMA
    return brightness * np.column_stack([contrast * mix, np.full(3, (1 - contrast) * PADDING_GREY)])
