"""Templates from labelled pictures: the mean of each cluster of similar objects."""

from collections.abc import Iterator

import numpy as np

from boxwright.classical.examples import Examples, NothingToLearn, stacked
from boxwright.classical.recipe import Recipe, Round
from boxwright.classical.sliding import Search
from boxwright.classical.template.detector import Template

MOST_SHAPES, MOST_LOOKS = 2, 3  # templates per class: aspect ratios, and clusters of each
LEAST_OBJECTS = 20  # for one template, where there are several


def learn(examples: Examples) -> Iterator[Round]:
    templates, examples.mirror = [], False  # the mean of an object and its mirror image is like neither
    for objects in examples.shape_groups(MOST_SHAPES, LEAST_OBJECTS):
        window = examples.window(objects, unit=1, context=examples.side / 8, least=4)
        patches = examples.patches(examples.draw(objects, 1, 2000), window)
        crops = stacked([patch.planes()[None] for patch in patches], "object")
        count = int(np.clip(len(crops) // LEAST_OBJECTS, 1, MOST_LOOKS))
        clusters = _cluster(crops.reshape(len(crops), -1), count, examples.random)
        for cluster in np.unique(clusters):
            pattern = crops[clusters == cluster].mean(axis=0).round().astype(np.uint8)
            if pattern.min() < pattern.max():
                templates.append(Template(window, pattern, np.ones(pattern.shape[1:], bool)))
    if not templates:
        raise NothingToLearn("its boxes are flat, which ZNCC cannot match")
    yield templates, {"templates": len(templates)}


def _cluster(crops: np.ndarray, count: int, random: np.random.Generator) -> np.ndarray:
    """k-means, with ZNCC as the likeness."""
    vectors = crops.astype(np.float32) - crops.mean(axis=1, keepdims=True, dtype=np.float32)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-6
    clusters = random.permutation(len(crops)) % count
    for _ in range(20):
        centres = np.eye(count, dtype=np.float32)[clusters].T @ vectors
        clusters = (vectors @ centres.T / (np.linalg.norm(centres, axis=1) + 1e-6)).argmax(axis=1)
    return clusters


RECIPE = Recipe(learn=learn, rounds=1, search=Search(step=1.12, padding=8), sides=(16, 32))
