"""R-CNN's training in three stages, which SPPnet kept (Girshick et al., 2014).

The network is fine-tuned with a softmax over loosely placed regions. Then, on its frozen features, a linear
SVM per class learns from stricter examples, and a ridge regression per class learns to mend the boxes.
"""

from abc import abstractmethod
from collections.abc import Iterable
from typing import Literal

import numpy as np
import torch
from torch import Tensor, nn

from boxwright.nn.layers import ClassRows, output
from boxwright.nn.network import Network, Targets
from boxwright.nn.pooling import as_regions
from boxwright.nn.region_head import RegionHead, boxes_by_picture, choose_examples

Method = Literal["selective-search", "edge-boxes"]

# A region is a positive for the SVMs and the regressors from the first IoU, a negative under the second.
POSITIVE_IOU, NEGATIVE_IOU = 0.6, 0.3
FITTING_REGIONS = 64  # a picture
SVM_COST, RIDGE = 0.1, 1.0  # for features of unit length
SHARPNESS = 2.0  # turns an SVM's margin into a score from 0 to 1, keeping the order
_LEAST_POSITIVES = 2


class StagedRegions(Network):
    """A subclass says how to `describe` a region. Until the SVMs are fitted, the softmax gives the scores."""

    has_svms: Tensor
    nms_iou = 0.3

    def __init__(self, head: RegionHead, sampled: int) -> None:
        super().__init__()
        self.head, self.sampled = head, sampled
        self.svms = output(nn.Linear(head.classify.in_features, head.classes), classes=ClassRows())
        self.register_buffer("has_svms", torch.tensor(0.0))
        for layer in (self.svms, head.regress):
            layer.requires_grad_(False)

    @abstractmethod
    def describe(self, pictures: Tensor, regions: Tensor) -> Tensor:
        """The (R, D) features of (R, 5) regions."""

    def forward(self, pictures: Tensor, proposals: Tensor) -> tuple[Tensor, Tensor]:  # type: ignore[override]
        features = self.describe(pictures, as_regions(proposals))
        scores = (
            (SHARPNESS * self.svms(features)).sigmoid()
            if self.has_svms == 1
            else self.head.probabilities(features)
        )
        return self.head.candidates(proposals, features, scores)

    def loss(self, pictures: Tensor, targets: Targets) -> Tensor:
        self.has_svms.fill_(0)  # an earlier model's SVMs do not fit features that go on changing
        examples = choose_examples(boxes_by_picture(targets.proposals, len(pictures)), targets, self.sampled)
        return self.head.class_loss(self.describe(pictures, examples.regions), examples)

    @torch.no_grad()
    def finish(self, batches: Iterable[tuple[Tensor, Targets]]) -> bool:
        from sklearn.linear_model import Ridge
        from sklearn.svm import LinearSVC

        features, classes, offsets = self._fitting_examples(batches)
        length = float(np.linalg.norm(features, axis=1).mean()) or 1.0
        features, on_objects = features / length, classes > 0
        # A class with too few examples for an SVM keeps the softmax's odds against the background.
        for ours, softmax in zip(self.svms.parameters(), self.head.classify.parameters(), strict=True):
            ours.copy_((softmax[1:] - softmax[:1]) / SHARPNESS)
        for label in range(self.head.classes):
            own = classes == label + 1
            if not _LEAST_POSITIVES <= own.sum() < len(own):
                continue
            svm = LinearSVC(C=SVM_COST, dual=False, tol=1e-3).fit(features, own)
            ridge = Ridge(RIDGE).fit(features[own], offsets[own[on_objects]])
            for layer, rows, fitted in (
                (self.svms, slice(label, label + 1), svm),
                (self.head.regress, slice(4 * label, 4 * label + 4), ridge),
            ):
                layer.weight[rows] = torch.from_numpy(fitted.coef_ / length)
                layer.bias[rows] = torch.from_numpy(fitted.intercept_)
        self.has_svms.fill_(1)
        return True

    def _fitting_examples(self, batches: Iterable[tuple[Tensor, Targets]]) -> list[np.ndarray]:
        parts = []
        for pictures, targets in batches:
            proposals = boxes_by_picture(targets.proposals, len(pictures))
            examples = choose_examples(proposals, targets, FITTING_REGIONS, POSITIVE_IOU, NEGATIVE_IOU)
            parts.append((self.describe(pictures, examples.regions), examples.classes, examples.offsets))
        return [torch.cat(column).numpy() for column in zip(*parts, strict=True)]
