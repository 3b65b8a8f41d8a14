"""Latent SVM: roots first, then parts cut from them, with each object's placement chosen anew every round."""

import itertools
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import cv2
import numpy as np

from boxwright.classical.dpm.detector import Component
from boxwright.classical.dpm.features import CELL, CHANNELS, OUTSIDE
from boxwright.classical.examples import Examples, NothingToLearn
from boxwright.classical.mining import Miner
from boxwright.classical.pyramid import Patch
from boxwright.classical.recipe import Recipe, Round
from boxwright.classical.sliding import Search, Window
from boxwright.classical.svm import Svm
from boxwright.core.boxes import overlap
from boxwright.core.threads import in_parallel

MOST_COMPONENTS, LEAST_OBJECTS = 3, 150  # a component has thousands of weights, and needs that many objects
ROOT_ROUNDS = 2
MOST_PARTS, PART_SIDE = 8, 6
COST = 0.004
NEGATIVES = 2500  # mined in each round
FIRST_SPRING, LEAST_SPRING = 0.05, 0.01  # the cost of dx² and dy²
SPRING_SCALE = 0.2  # shifts are far larger than other features, so the SVM sees them scaled by this
SURROUND = 3  # cells around an object's window in which its placement is sought
PLACEMENT_IOU = 0.7


def learn(examples: Examples) -> Iterator[Round]:
    groups, miner = examples.shape_groups(MOST_COMPONENTS, LEAST_OBJECTS), Miner(examples)
    models = [_blank(examples.window(group, unit=CELL, context=CELL / 2, least=3 * CELL)) for group in groups]
    machines = [_machine(model) for model in models]
    for number in itertools.count():
        floor = -1.0
        if number == ROOT_ROUNDS:
            models = [_with_parts(model) for model in models]
            machines, floor = [_machine(model) for model in models], -1e9  # the scores are not yet margins
        positives = _positives(examples, models, groups, latent=number > 0)
        mined = miner.mine(models, floor, NEGATIVES, hardest=number > 0)
        for index, (model, svm) in enumerate(zip(models, machines, strict=True)):
            scale = _scales(model)
            svm.add_negatives([vectors * scale for vectors in mined[index]])
            if positives[index] and len(svm.negatives):
                svm.fit(np.concatenate(positives[index]) * scale, steps=40)
                models[index] = _with_weights(model, svm.weights * scale, svm.bias)
        trained = [model for model, svm in zip(models, machines, strict=True) if np.isfinite(svm.loss)]
        if not trained:
            raise NothingToLearn(
                f"the training pictures show no usable {'background' if any(positives) else 'object'}"
            )
        losses = [svm.loss for svm in machines if np.isfinite(svm.loss)]
        yield trained, {"loss": sum(losses), "negatives": sum(len(svm.negatives) for svm in machines)}


def _blank(window: Window) -> Component:
    root = np.zeros((CHANNELS, window.height // CELL, window.width // CELL), np.float32)
    parts, costs = np.zeros((0, CHANNELS, 1, 1), np.float32), np.zeros((0, 4), np.float32)
    return Component(window, root, parts, np.zeros((0, 2), np.int32), costs, np.zeros(2, np.float32))


def _scales(model: Component) -> np.ndarray:
    return np.repeat(
        np.array([1, SPRING_SCALE], np.float32), [model.root.size + model.parts.size, model.costs.size]
    )


def _machine(model: Component) -> Svm:
    weights = np.concatenate([model.root.ravel(), model.parts.ravel(), model.costs.ravel()])
    least = np.full(len(weights), -np.inf)
    least[len(weights) - model.costs.size :: 2] = LEAST_SPRING / SPRING_SCALE
    return Svm(weights / _scales(model), COST, least if model.costs.size else None)


def _with_weights(model: Component, weights: np.ndarray, bias: float) -> Component:
    root, parts, costs = np.split(weights, np.cumsum([model.root.size, model.parts.size]))
    return replace(
        model,
        root=root.reshape(model.root.shape),
        parts=parts.reshape(model.parts.shape),
        costs=costs.reshape(-1, 4),
        biases=np.full(2, bias, np.float32),
    )


def _with_parts(model: Component) -> Component:
    """Parts start as pieces of the enlarged root, placed in turn where most positive weight is uncovered."""
    enlarged = np.array(
        [cv2.resize(plane, None, fx=2, fy=2, interpolation=cv2.INTER_CUBIC) for plane in model.root]
    )
    energy = np.square(enlarged[:OUTSIDE].clip(0)).sum(axis=0)
    side = min(PART_SIDE, round(energy.size**0.5 / 3), *energy.shape)
    anchors = []
    for _ in range(min(MOST_PARTS, energy.size // side**2)):
        covered = np.lib.stride_tricks.sliding_window_view(energy, (side, side)).sum(axis=(2, 3))
        y, x = divmod(int(covered.argmax()), covered.shape[1])
        energy[y : y + side, x : x + side] = 0
        anchors.append((x, y))
    return replace(
        model,
        parts=np.array([enlarged[:, y : y + side, x : x + side] / 2 for x, y in anchors]),
        anchors=np.array(anchors, np.int32),
        costs=np.array([(FIRST_SPRING, 0, FIRST_SPRING, 0)] * len(anchors), np.float32),
    )


def _positives(
    examples: Examples, models: list[Component], groups: list[np.ndarray], latent: bool
) -> list[list[np.ndarray]]:
    """For each component, the vectors of the objects that it explains best."""
    vectors: list[list[np.ndarray]] = [[] for _ in models]
    for home, group in enumerate(groups):
        drawn = examples.draw(group, min(1000 // len(groups), 8 * len(group)), 2500 // len(groups))
        patches = examples.patches(drawn, models[home].window, shift=2 if latent else 1, turn=2)
        while batch := list(itertools.islice(patches, 32)):
            for index, vector in in_parallel(partial(_place, examples, models, home, latent), batch):
                vectors[index].append(vector)
    return vectors


def _place(
    examples: Examples, models: list[Component], home: int, latent: bool, patch: Patch
) -> tuple[int, np.ndarray]:
    """The component, scale, root position and part positions that score best on the object in `patch`."""
    own_size = np.array(models[home].window.object_size) / patch.scale
    truth, placements = np.concatenate([-own_size / 2, own_size / 2]), []
    for index, model in enumerate(models):
        window = model.window
        size = np.array([window.width, window.height]) + 2 * SURROUND * CELL
        corners = np.indices((2 * SURROUND + 1,) * 2).T.reshape(-1, 2) * CELL
        for steps in (-1, 0, 1) if latent else (0,):
            scale = patch.scale * examples.search.step**steps
            iou = overlap((window.boxes(corners) - np.tile(size / 2, 2)) / scale, truth)
            allowed = iou >= PLACEMENT_IOU if latent else (iou == iou.max()) & (index == home)
            if allowed.any():
                view = replace(patch, scale=scale, size=(int(size[0]), int(size[1])))
                features = model.describe(view, examples.search)
                scores = np.where(allowed, model.score_map(features).ravel(), -np.inf)
                placements.append((scores.max(), index, features, corners[scores.argmax()]))
    _, index, features, corner = max(placements, key=lambda placement: placement[0])
    return index, models[index].cut(features, corner[None])


RECIPE = Recipe(learn=learn, rounds=7, search=Search(step=1.09, padding=3 * CELL), sides=(32, 64), detail=2)
