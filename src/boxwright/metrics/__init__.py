"""Matching, average precision and error analysis."""
