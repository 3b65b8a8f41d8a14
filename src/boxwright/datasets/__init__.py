"""Labelled data sets: finding, reading, checking and writing them."""
