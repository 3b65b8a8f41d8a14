"""Detectors from before deep learning, which need no torch."""
