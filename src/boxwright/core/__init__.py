"""Boxes, NMS, results, the model card and errors."""
