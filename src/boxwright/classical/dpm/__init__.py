"""The deformable part model of Felzenszwalb, Girshick, McAllester and Ramanan."""

from boxwright.classical.dpm.detector import Dpm

__all__ = ["Dpm"]
