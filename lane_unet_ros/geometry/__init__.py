"""Cameras, mounts, the network's view and curve fits."""
