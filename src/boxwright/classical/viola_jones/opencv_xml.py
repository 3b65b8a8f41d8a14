"""Reading OpenCV's Haar cascades, in today's layout and in that of OpenCV 1."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple
from xml.etree.ElementTree import Element, ParseError, parse

import numpy as np

from boxwright.classical.sliding import NMS_IOU, Search, Window
from boxwright.classical.viola_jones.cascade import Cascade, ViolaJones
from boxwright.core.card import MAX_SIZE, Card
from boxwright.core.errors import InputError

CONTRAST = 10  # OpenCV skips windows with a lower standard deviation
TOLERANCE = 1e-5  # and lowers each stage's threshold by this
# Two levels more than OpenCV has, and padding: for objects just under the window's size, or at the edge.
SEARCH = Search(zoom=1.21, step=1.1, padding=4)


class _Node(NamedTuple):
    feature: Element
    split: float
    votes: list[float]
    children: list[int]  # positions in the tree, or 0 where the vote counts


def read_cascade(file: Path) -> ViolaJones:
    try:
        stages_parent = parse(file).getroot().find("*[stages]")
        if stages_parent is None:
            raise ValueError("it has no stages")
        with np.errstate(over="ignore"):  # a `Cascade` refuses the numbers that become infinite
            cascade = _cascade(stages_parent)
    except (ParseError, ValueError, LookupError, OverflowError, OSError) as error:
        raise InputError(f"{file}: not a usable OpenCV Haar cascade ({error})") from error
    name = file.stem.removeprefix("haarcascade_") or "object"
    card = Card(model="viola-jones", names=[name], size=MAX_SIZE, threshold=0.6, nms_iou=NMS_IOU)
    return ViolaJones(card, SEARCH, [cascade])


def _numbers(parent: Element, tag: str = ".") -> list[float]:
    if not (words := parent.findtext(tag, "").split()):
        raise ValueError(f"<{tag}> is missing or empty")
    return [float(word) for word in words]


def _cascade(root: Element) -> Cascade:
    if (kind := root.findtext("featureType", "HAAR").strip().upper()) != "HAAR":
        raise ValueError(f"its features are {kind}, and only HAAR is supported")
    old, features = root.find("size") is not None, root.findall("features/_")
    width, height = _numbers(root, "size") if old else _numbers(root, "width") + _numbers(root, "height")
    nodes: list[_Node] = []
    children, ends, thresholds = [], [], []
    for stage in root.findall("stages/_"):
        if stage.findtext("next", "-1").strip() != "-1":
            raise ValueError("its stages form a tree, and only a chain is supported")
        for element in stage.findall("trees/_" if old else "weakClassifiers/_"):
            # Children come before their parent in a `Cascade`, so each tree is reversed.
            tree = list(_old_tree(element) if old else _tree(element, features))[::-1]
            if any(child >= len(tree) for node in tree for child in node.children):
                raise ValueError("a tree refers to a node that it does not have")
            nodes += tree
            children += [
                [len(nodes) - 1 - child if child else -1 for child in node.children] for node in tree
            ]
        ends.append(len(nodes))
        thresholds.append(_numbers(stage, "stage_threshold" if old else "stageThreshold")[0] - TOLERANCE)

    table = np.zeros((len(nodes), 3, 5))
    for rows, node in zip(table, nodes, strict=True):
        rectangles = [_numbers(rectangle) for rectangle in node.feature.findall("rects/_")]
        if not 1 <= len(rectangles) <= 3 or any(len(numbers) != 5 for numbers in rectangles):
            raise ValueError("a feature needs one to three rectangles of five numbers")
        rows[: len(rectangles)] = rectangles
    if not (np.abs(table) < 1e6).all():
        raise ValueError("a feature holds numbers that are huge or not finite")
    return Cascade(
        Window(width=int(width), height=int(height)),
        rectangles=table[..., :4].astype(np.int32),
        weights=table[..., 4].astype(np.float32),
        tilted=np.array([node.feature.findtext("tilted", "0").strip() != "0" for node in nodes], bool),
        splits=np.array([node.split for node in nodes], np.float32),
        votes=np.array([node.votes for node in nodes], np.float32).reshape(-1, 2),
        children=np.array(children, np.int32).reshape(-1, 2),
        ends=np.array(ends, np.int32),
        thresholds=np.array(thresholds, np.float32),
        carries=np.zeros(len(ends), np.float32),
        pass_rates=np.zeros(len(ends), np.float32),
        contrast=np.array([CONTRAST], np.float32),
    )


def _tree(tree: Element, features: list[Element]) -> Iterator[_Node]:
    """Each node is four numbers: left, right, feature and split. A side of 0 or less is a leaf's position."""
    leaves = _numbers(tree, "leafValues")
    for left, right, feature, split in np.reshape(_numbers(tree, "internalNodes"), (-1, 4)).tolist():
        sides = int(left), int(right)
        if not 0 <= feature < len(features) or -min(sides) >= len(leaves):
            raise ValueError("a tree refers to a feature or leaf that is missing")
        votes = [0.0 if side > 0 else leaves[-side] for side in sides]
        yield _Node(features[int(feature)], split, votes, [max(side, 0) for side in sides])


def _old_tree(tree: Element) -> Iterator[_Node]:
    for node in tree:
        if (feature := node.find("feature")) is None:
            raise ValueError("a node has no feature")
        children = [max(0, int(node.findtext(f"{side}_node", "0"))) for side in ("left", "right")]
        votes = [
            0.0 if child else _numbers(node, f"{side}_val")[0]
            for side, child in zip(("left", "right"), children, strict=True)
        ]
        yield _Node(feature, _numbers(node, "threshold")[0], votes, children)
