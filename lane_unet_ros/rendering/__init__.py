"""Rendered roads with exact truth, and overlays."""
