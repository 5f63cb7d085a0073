"""Timing of the pipeline: stage durations, a paced stream, and a peer's network in the same run."""

from __future__ import annotations

import itertools
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TypeVar

import numpy as np

from lane_unet_ros.detector import LaneDetector
from lane_unet_ros.inference.model_file import read_onnx
from lane_unet_ros.preprocessing.frame import Frame
from lane_unet_ros.result import Result
from lane_unet_ros.stage_timer import STAGES

CAMERA_HZ = 30.0
_MS_PER_S = 1000
_WARM_UP_CALLS = 20
_CALLS_PER_BLOCK = 25  # of one benchmark before the next; an untimed call precedes them
_Frame = TypeVar("_Frame")
Benchmarks = Mapping[str, Callable[[], object]]


def cycle_bidirectionally(frames: Sequence[_Frame]) -> itertools.cycle[_Frame]:
    """Return an endless drive from a short one, with no discontinuity for the tracker."""
    return itertools.cycle([*frames, *frames[-2:0:-1]])


def create_detect_call(detector: LaneDetector, frames: Sequence[Frame]) -> Callable[[], Result]:
    """Return a function that detects and tracks the next frame."""
    stream, frame_indices = cycle_bidirectionally(frames), itertools.count()
    return lambda: detector.detect(next(stream), next(frame_indices) / CAMERA_HZ)


def create_peer_call(path: Path, thread_count: int) -> Callable[[], object]:
    """Return a function that runs the bare network of any ONNX file once, on OpenVINO."""
    from lane_unet_ros.inference.openvino_backend import compile_model

    request = compile_model(read_onnx(path), thread_count).create_infer_request()
    for tensor in request.input_tensors:
        tensor.data[:] = np.random.default_rng(0).random(tensor.data.shape)
    return lambda: request.infer(share_outputs=True)


def time_interleaved(benchmarks: Benchmarks, call_count: int) -> dict[str, np.ndarray]:
    """Return the milliseconds of each call. Blocks alternate, so that background load affects all alike."""
    durations_ms: dict[str, list[float]] = {name: [] for name in benchmarks}
    for call in benchmarks.values():
        for _ in range(_WARM_UP_CALLS):
            call()
    for completed_count in range(0, call_count, _CALLS_PER_BLOCK):
        for name, call in benchmarks.items():
            call()
            for _ in range(min(_CALLS_PER_BLOCK, call_count - completed_count)):
                start = time.perf_counter()
                call()
                durations_ms[name].append(_MS_PER_S * (time.perf_counter() - start))
    return {name: np.array(values) for name, values in durations_ms.items()}


def time_stages(
    detector: LaneDetector, frames: Sequence[Frame], call_count: int, other_benchmarks: Benchmarks
) -> dict[str, np.ndarray]:
    """Return the milliseconds of each stage, of the `total`, and of `other_benchmarks`."""
    detect, durations_s = create_detect_call(detector, frames), []
    benchmarks = {"total": lambda: durations_s.append(detect().stage_durations_s), **other_benchmarks}
    durations_ms = time_interleaved(benchmarks, call_count)
    timed_frames = durations_s[_WARM_UP_CALLS:]
    return {
        stage: _MS_PER_S * np.array([each[stage] for each in timed_frames]) for stage in STAGES
    } | durations_ms


def measure_paced_rates(detector: LaneDetector, frames: Sequence[Frame], frame_count: int) -> np.ndarray:
    """Return the rate in Hz from each result to the next, with frames arriving at CAMERA_HZ."""
    detect, finish_times = create_detect_call(detector, frames), []
    detect()
    start = time.perf_counter()
    for frame_index in range(1, frame_count + 2):
        time.sleep(max(start + frame_index / CAMERA_HZ - time.perf_counter(), 0))
        detect()
        finish_times.append(time.perf_counter())
    return 1 / np.diff(finish_times)
