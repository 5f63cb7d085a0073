"""Drives the installed node from outside, for the demo, the tests and the benchmarks."""
