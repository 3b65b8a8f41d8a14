"""Torch parts that networks share."""
