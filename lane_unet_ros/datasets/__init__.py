"""Labelled frames, for evaluation and training."""
