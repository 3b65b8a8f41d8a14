"""The Viola-Jones detector: a cascade of boosted Haar features."""

from boxwright.classical.viola_jones.cascade import ViolaJones

__all__ = ["ViolaJones"]
