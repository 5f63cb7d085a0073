"""Frames from images, videos and bags."""
