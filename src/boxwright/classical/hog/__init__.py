"""The Dalal-Triggs detector: histograms of oriented gradients and a linear SVM."""

from boxwright.classical.hog.detector import Hog

__all__ = ["Hog"]
