"""The GPU table: parity with the CPU, latency, throughput and memory. `scripts/test --gpu` runs it."""

from __future__ import annotations

import argparse
import gc
import itertools
import mmap
import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any, cast

import cv2
import numpy as np
from peer import get_input_shape, replace_input
from table import Row

from lane_unet_ros import Camera, LaneDetector
from lane_unet_ros.evaluation import gpu_check
from lane_unet_ros.evaluation.timing import CAMERA_HZ, create_detect_call, time_interleaved, time_stages
from lane_unet_ros.geometry.mount import Mount
from lane_unet_ros.inference.model_file import read_onnx
from lane_unet_ros.inference.tensorrt import cuda, library
from lane_unet_ros.inference.tensorrt.backend import TensorRtBackend
from lane_unet_ros.inference.tensorrt.builder import SINGLE_FRAME, build_plan
from lane_unet_ros.inference.tensorrt.context import ExecutionContext
from lane_unet_ros.inference.tensorrt.half import convert_to_half
from lane_unet_ros.inference.tensorrt.outputs import OutputBuffers
from lane_unet_ros.preprocessing.cpu_preprocessor import CpuPreprocessor
from lane_unet_ros.preprocessing.frame import Frame
from lane_unet_ros.preprocessing.view import View
from lane_unet_ros.recordings.images import list_images, read_image
from lane_unet_ros.recordings.video import Video
from lane_unet_ros.rendering.drive import Drive
from lane_unet_ros.rendering.renderer import Renderer
from lane_unet_ros.result import Result
from lane_unet_ros.settings import Settings, make_settings

_CAMERA, _CAMERA_1080P = Camera.nominal(1280, 720), Camera.nominal(1920, 1080)
_MOUNT = Mount(1.4, pitch_deg=3.0)
_MOUNT_SETTINGS = {"mount.height": _MOUNT.height, "mount.pitch_deg": _MOUNT.pitch_deg, "mount.yaw_deg": 0}
_UDACITY_MOUNT_SETTINGS = {"mount.height": 1.22, "mount.pitch_deg": -1.6, "mount.yaw_deg": -1.5}
_RENDERED_FRAME_COUNT = 12
_MIN_PARITY_FRACTION, _MIN_PEER_SPEEDUP, _MIN_PREPROCESSING_SPEEDUP = 0.99, 3, 2
_MAX_GROWTH_MB = 4  # two of the CUDA allocator's 2 MiB blocks
_WARM_UP_FRACTION = 0.1  # of a memory test
_MASK_INTERVAL = 100  # frames between reads of the mask in the memory test
# LSTR's normalization, in BGR order.
_PEER_MEAN, _PEER_STD = (0.408, 0.447, 0.470), (0.289, 0.274, 0.278)


def measure_parity_rows(settings: Settings, data_directory: Path | None) -> Iterator[Row]:
    if data_directory is None:
        pairs = _detect_on_both(settings | _MOUNT_SETTINGS, _CAMERA, enumerate(_render_images()))
        yield from _create_parity_rows("rendered frames", pairs)
        return
    udacity = data_directory / "udacity" / "highway-720p"
    clips = (
        _detect_on_both(settings | _UDACITY_MOUNT_SETTINGS, udacity / "camera.yaml", iter(Video(path, None)))
        for path in sorted(udacity.glob("*.mp4"))
    )
    yield from _create_parity_rows("tracked Udacity frames", itertools.chain.from_iterable(clips))
    stills = ((None, read_image(path)) for path in list_images(data_directory / "tusimple" / "test"))
    yield from _create_parity_rows("TuSimple stills", _detect_on_both(settings, None, stills))


def measure_latency_rows(settings: Settings, peer_path: Path | None, call_count: int) -> Iterator[Row]:
    images = _render_images()
    frames, yuyv_frames = list(map(Frame.from_array, images)), list(map(_convert_to_1080p_yuyv, images))
    with ExitStack() as exit_stack:
        detector = exit_stack.enter_context(closing(LaneDetector(_CAMERA, settings | _MOUNT_SETTINGS)))
        backend = cast(TensorRtBackend, detector.backend)
        benchmarks = {
            "bgr": _create_network_call(backend, _CAMERA, frames, is_on_gpu=True),
            "bgr on cpu": _create_network_call(backend, _CAMERA, frames, is_on_gpu=False),
            "yuyv": _create_network_call(backend, _CAMERA_1080P, yuyv_frames, is_on_gpu=True),
            "yuyv on cpu": _create_network_call(backend, _CAMERA_1080P, yuyv_frames, is_on_gpu=False),
        }
        if peer_path:
            benchmarks["peer"] = _create_peer_call(exit_stack, peer_path, images, is_uint8=False)
            benchmarks["peer uint8"] = _create_peer_call(exit_stack, peer_path, images, is_uint8=True)
        medians = {name: np.median(each) for name, each in time_interleaved(benchmarks, call_count).items()}
        stages = time_stages(detector, frames, call_count, {})

    def compare(label: str, baseline: str, name: str, min_speedup: int = 0) -> Row:
        speedup, target = medians[baseline] / medians[name], f"≥ {min_speedup}x" if min_speedup else ""
        return Row(
            f"against {label}, {medians[baseline]:.3f} ms", f"{speedup:.2f}x", target, speedup >= min_speedup
        )

    yield Row("720p BGR in host memory to the outputs in host memory", f"{medians['bgr']:.3f} ms")
    yield compare("preprocessing on the CPU", "bgr on cpu", "bgr")
    if peer_path:
        yield compare("the peer's FP16 engine with its own preprocessing", "peer", "bgr", _MIN_PEER_SPEEDUP)
        yield compare("the peer's FP16 engine with only a resize on the CPU", "peer uint8", "bgr")
    yield Row("1080p YUYV in host memory to the outputs in host memory", f"{medians['yuyv']:.3f} ms")
    yield compare("preprocessing on the CPU", "yuyv on cpu", "yuyv", _MIN_PREPROCESSING_SPEEDUP)
    total = stages.pop("total")
    breakdown = ", ".join(f"{name} {np.median(values):.3f}" for name, values in stages.items())
    measured = f"{np.median(total):.3f} ms ({breakdown}); p99 {np.percentile(total, 99):.3f} ms"
    yield Row("`detect`, 720p BGR to tracked curves", measured)


def measure_throughput_rows(settings: Settings) -> Iterator[Row]:
    for batch_size, stream_count in gpu_check.BATCH_SIZES_AND_STREAM_COUNTS:
        rate = gpu_check.measure_throughput(settings, batch_size, stream_count)
        yield Row(f"Network, batch {batch_size}, {stream_count} stream(s)", f"{rate:,.0f} frames/s")


def measure_memory_rows(settings: Settings, frame_count: int, cycle_count: int) -> Iterator[Row]:
    frames, settings = list(map(Frame.from_array, _render_images())), settings | _MOUNT_SETTINGS

    def run_cycle(_: int) -> None:
        with closing(LaneDetector(_CAMERA, settings)) as detector:
            detector.detect(frames[0], 0.0)

    with closing(LaneDetector(_CAMERA, settings)) as detector:
        detect = create_detect_call(detector, frames)

        def run_frame(index: int) -> None:
            result = detect()
            if index % _MASK_INTERVAL == 0:
                result.mask()

        yield _measure_growth(f"Memory over {frame_count:,} frames", run_frame, frame_count)
    yield _measure_growth(
        f"Memory over {cycle_count} cycles of configure and cleanup", run_cycle, cycle_count
    )


def _render_images() -> list[np.ndarray]:
    renderer, drive = Renderer(_CAMERA, _MOUNT), Drive.create_random(3, 1)
    return [
        renderer.draw(drive.scene, drive.compute_pose(index / CAMERA_HZ))
        for index in range(_RENDERED_FRAME_COUNT)
    ]


def _convert_to_1080p_yuyv(image: np.ndarray) -> Frame:
    size = _CAMERA_1080P.width, _CAMERA_1080P.height
    pixels = cv2.cvtColor(cv2.resize(image, size), cv2.COLOR_BGR2YUV)
    pixels[:, 1::2, 1] = pixels[:, ::2, 2]
    return Frame(pixels[..., :2].copy(), "yuyv", *size)


def _detect_on_both(
    settings: Settings, camera: Camera | Path | None, stamped_images: Iterator[tuple[Any, np.ndarray]]
) -> Iterator[tuple[Result, Result]]:
    cpu_detector = LaneDetector(camera, gpu_check.get_reference_settings(settings))
    with closing(LaneDetector(camera, settings)) as detector:
        for stamp, image in stamped_images:
            yield detector.detect(image, stamp), cpu_detector.detect(image, stamp)


def _create_parity_rows(label: str, result_pairs: Iterator[tuple[Result, Result]]) -> Iterator[Row]:
    parity, target = gpu_check.measure_parity(result_pairs), f"≥ {_MIN_PARITY_FRACTION:.0%}"
    for name, fraction in (
        (f"The CPU's lines, on {parity.frame_count} {label}", parity.same_lines_fraction),
        (f"with every line within {gpu_check.PARITY_TOLERANCE_PX} px", parity.within_tolerance_fraction),
    ):
        yield Row(name, f"{fraction:.1%}", target, fraction >= _MIN_PARITY_FRACTION)
    yield Row(
        "a line's distance: median, p99", f"{parity.median_distance_px:.3f}, {parity.p99_distance_px:.3f} px"
    )


def _create_network_call(
    backend: TensorRtBackend, camera: Camera, frames: list[Frame], is_on_gpu: bool
) -> Callable[[], object]:
    view, stream = View.create_calibrated(camera, backend.spec.layout, _MOUNT), itertools.cycle(frames)
    if is_on_gpu:
        return lambda: backend.run_network(backend.preprocessor.preprocess_frame(next(stream), view))
    preprocessor = CpuPreprocessor(backend.host_views[0])

    def preprocess_on_cpu() -> None:
        preprocessor.preprocess_frame(next(stream), view)
        backend.launch_batch()
        backend.stream.synchronize()

    return preprocess_on_cpu


def _create_peer_call(
    exit_stack: ExitStack, path: Path, images: list[np.ndarray], is_uint8: bool
) -> Callable[[], None]:
    """The peer gets pinned buffers and a CUDA graph too, and its normalization runs in place in float32."""
    model = convert_to_half(replace_input(read_onnx(path), is_uint8), lambda each: list(each.graph.node))
    shape, stream = get_input_shape(model), cuda.Stream(exit_stack)
    context = ExecutionContext(build_plan(model, SINGLE_FRAME), "pixels", shape)
    exit_stack.callback(context.close)
    pixels = cuda.Buffer(exit_stack, shape, np.uint8 if is_uint8 else np.float32)
    shapes = {output.name: context.get_tensor_shape(output.name) for output in model.graph.output}
    outputs = OutputBuffers(exit_stack, shapes)
    context.bind_tensors({"pixels": pixels.device, **outputs.addresses})

    def enqueue_work() -> None:
        pixels.upload(stream)
        context.enqueue_inference(stream)
        outputs.buffer.download(stream)

    launch, image_stream = stream.capture_graph(enqueue_work), itertools.cycle(images)
    size = shape[2:0:-1] if is_uint8 else shape[:1:-1]

    def run_peer() -> None:
        if is_uint8:
            cv2.resize(next(image_stream), size, pixels.host[0])
        else:
            planes = cv2.split(cv2.resize(next(image_stream), size))
            for plane, destination, mean, std in zip(
                planes, pixels.host[0], _PEER_MEAN, _PEER_STD, strict=True
            ):
                cv2.addWeighted(plane, 1 / (255 * std), plane, 0, -mean / std, destination, cv2.CV_32F)
        launch()
        stream.synchronize()

    return run_peer


def _measure_growth(label: str, run_step: Callable[[int], None], step_count: int) -> Row:
    """Device memory is the whole GPU's, so nothing else may use the GPU meanwhile."""
    usages_mb = []
    for index in range(step_count):
        run_step(index)
        if index in (int(step_count * _WARM_UP_FRACTION), step_count - 1):
            gc.collect()
            resident_bytes = int(Path("/proc/self/statm").read_text().split()[1]) * mmap.PAGESIZE
            free_device_bytes = cuda.call(cuda.load_bindings().cudaMemGetInfo)
            usages_mb.append(np.array([resident_bytes, -free_device_bytes]) / 1e6)
    host_growth, device_growth = usages_mb[-1] - usages_mb[0]
    measured = f"host {host_growth:+.1f} MB, device {device_growth:+.1f} MB"
    return Row(label, measured, "flat", max(host_growth, device_growth) <= _MAX_GROWTH_MB)


def main() -> None:
    section_names = ("parity", "latency", "throughput", "memory")
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sections", nargs="+", choices=section_names, default=section_names)
    parser.add_argument("--model", default="", help="by default the shipped one")
    parser.add_argument("--peer", type=Path, metavar="FILE.onnx", help="LSTR, with one planar float input")
    parser.add_argument("--calls", type=int, default=1000, help="timed calls for each latency")
    parser.add_argument("--frames", type=int, default=100_000, help="of the memory test")
    parser.add_argument("--cycles", type=int, default=200, help="of the memory test")
    args = parser.parse_args()
    cv2.setNumThreads(1)
    settings = make_settings({"backend": "tensorrt", "model": args.model, "calibration_file": "none"})
    data_directory = os.environ.get("LANE_UNET_DATA")
    sections = {
        "parity": measure_parity_rows(settings, Path(data_directory) if data_directory else None),
        "latency": measure_latency_rows(settings, args.peer, args.calls),
        "throughput": measure_throughput_rows(settings),
        "memory": measure_memory_rows(settings, args.frames, args.cycles),
    }
    model_name = Path(gpu_check.get_reference_settings(settings)["model"]).name
    print(
        f"| {model_name}, {cuda.get_gpu_name()}, {library.get_version()} | Measured | Target |\n|---|---|---|"
    )
    for name in args.sections:
        for row in sections[name]:
            print(row, flush=True)


if __name__ == "__main__":
    main()
