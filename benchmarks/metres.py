"""The metres table: `metres.py DIRECTORY` renders drives there once, and scores the shipped model."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import redirect_stdout
from dataclasses import replace
from pathlib import Path

import numpy as np

from lane_unet_ros import Camera, LaneDetector
from lane_unet_ros.cli.main import main
from lane_unet_ros.datasets.lines import interpolate_columns
from lane_unet_ros.evaluation.run import Options, open_clips, run_model
from lane_unet_ros.evaluation.validation import validate
from lane_unet_ros.geometry.camera_info import write_camera
from lane_unet_ros.geometry.mount import Mount
from lane_unet_ros.messages.adapter import MessageAdapter
from lane_unet_ros.rendering.drive import Drive
from lane_unet_ros.rendering.renderer import Renderer
from lane_unet_ros.settings import read_config

_FIRST_SEED = 500  # of these drives, the bends guided the road filter's parameters
_SIZES = ((1280, 720), (1280, 720), (1280, 960), (960, 540))
_LENSES = (
    ("plumb_bob", ()),
    ("plumb_bob", (-0.25, 0.08, 0.001, -0.001, 0.0)),
    ("equidistant", (0.03, 0.0, 0.0, 0.0)),
)
_UNKNOWN_ANGLES = {"mount.pitch_deg": None, "mount.yaw_deg": None}
_LEARNING_S = 10.0
_METRIC_PREFIXES = ("lateral", "reach", "coverage", "radius", "curvature", "id_sw", "misses", "iou_std")


def _render_drive(output_directory: Path, seed: int, frame_count: int, *options: str) -> Path:
    """A drive with its own lens and mount."""
    drive, rng = output_directory / "".join([str(seed), *options]), np.random.default_rng(seed)
    if not drive.exists():
        width, height = _SIZES[seed % len(_SIZES)]
        focal, (cx, cy) = width * rng.uniform(0.6, 1), rng.normal((width / 2, height / 2), 8).tolist()
        camera_path = output_directory / "camera.yaml"
        write_camera(camera_path, Camera(width, height, focal, focal, cx, cy, *_LENSES[seed % len(_LENSES)]))
        limits = {"height": (1.2, 1.9), "pitch_deg": (-5, 5), "yaw_deg": (-5, 5), "x": (0, 1.5)}
        mount = [f"--set=mount.{name}={rng.uniform(*limit):.2f}" for name, limit in limits.items()]
        common = [f"--seed={seed}", f"--frames={frame_count}", f"--camera={camera_path}"]
        with redirect_stdout(sys.stderr):
            main(["render", str(drive), *common, *mount, *options])
    return drive


def _score_drives(drives: list[Path], options: Options, names: tuple[str, ...] = _METRIC_PREFIXES) -> str:
    metrics = [metric for group in validate(run_model(drives, options)) for metric in group.metrics]
    return ", ".join(f"{each.name} {each.value:.3g}" for each in metrics if each.name.startswith(names))


def _measure_learning(drives: list[Path]) -> Iterator[str]:
    """When each mount is first learned, and how far off it is after ten seconds."""
    for drive in drives:
        expected = read_config(drive / "mount.yaml")
        recording, _, detector = next(open_clips(drive, Options(settings=_UNKNOWN_ANGLES)))
        learned = [
            (frame.stamp, result.calibration)
            for frame, result in recording.iterate_results(MessageAdapter(detector))
            if result.calibration.status == "learned" and (frame.stamp or 0) <= _LEARNING_S
        ]
        if not learned:
            yield "not learned"
            continue
        pitch, yaw = (
            getattr(learned[-1][1], name) - float(expected[f"mount.{name}"])
            for name in ("pitch_deg", "yaw_deg")
        )
        yield f"{learned[0][0]:.1f} s: {pitch:+.2f}, {yaw:+.2f}"


def _measure_lag_ms(drives: list[Path]) -> float:
    """The delay that best explains the offset's error by its rate of change."""
    rates, errors = [], []
    for drive in drives:
        recording, labels, detector = next(open_clips(drive, Options()))
        stamps, estimated, expected = [], [], []
        for frame, result in recording.iterate_results(MessageAdapter(detector)):
            lines = [lane.ground for lane in labels[frame.name].lanes if lane.position in (1, -1)]
            expected.append(np.mean([np.interp(0, *line.T) for line in lines if line is not None]))
            estimated.append(result.ego.offset if result.ego else np.nan)
            stamps.append(frame.stamp or 0.0)
        rate, error = np.gradient(expected, stamps), np.subtract(estimated, expected)
        is_steady = (np.abs(rate) < 5) & (np.abs(error) < 1)  # not where the ego lane changes
        rates += rate[is_steady].tolist()
        errors += error[is_steady].tolist()
    return float(-1000 * np.polyfit(rates, errors, 1)[0])


def _measure_pitch_shift(is_calibrated: bool) -> float:
    """Mean pixels between the ego polylines of one scene from two pitches, turned into one image."""
    camera, level = Camera.nominal(1280, 720), Mount(1.4)
    shifts = []
    for seed in range(_FIRST_SEED, _FIRST_SEED + 20):
        drive, lines = Drive.create_random(seed, 1), []
        for mount in (level, replace(level, pitch_deg=-5), replace(level, pitch_deg=5)):
            settings = {"mount.height": mount.height, "mount.pitch_deg": mount.pitch_deg}
            image = Renderer(camera, mount).draw(drive.scene, drive.compute_pose(0))
            lanes = LaneDetector(camera if is_calibrated else None, settings).detect(image).lanes
            rotation = mount.vehicle_from_optical.T @ level.vehicle_from_optical
            rays = {lane.position: camera.rays_from_pixels(lane.points) @ rotation for lane in lanes}
            lines.append({side: camera.pixels_from_rays(rays[side]) for side in (1, -1) if side in rays})
        for pitched in lines[1:]:
            for side in pitched.keys() & lines[0].keys():
                columns, rows = lines[0][side].T
                slope_factors = np.hypot(1, np.gradient(columns, rows))
                shifts.append(
                    np.nanmean(np.abs(interpolate_columns(pitched[side], rows) - columns) / slope_factors)
                )
    return float(np.mean(shifts))


def _compute_rows(output_directory: Path) -> Iterator[tuple[str, str]]:
    radii = (100, -120, 140, -160, 180, -200, 225, -250, -105, 130, -170, 240)
    bends = [
        _render_drive(output_directory, _FIRST_SEED + n, 80, f"--radius={radius}")
        for n, radius in enumerate(radii)
    ]
    winding = [
        _render_drive(output_directory, _FIRST_SEED + 20 + n, 220, *["--lane-change"] * (n % 2))
        for n in range(8)
    ]
    hills = [_render_drive(output_directory, _FIRST_SEED + 30 + n, 80, "--hills") for n in range(4)]
    conditions = [
        _render_drive(
            output_directory, _FIRST_SEED + 40 + n, 6, f"--condition={condition}", f"--radius={radius}"
        )
        for condition in ("day", "night", "rain", "glare", "fog", "tunnel")
        for n, radius in enumerate(("inf", "200", "inf", "-200") * 3)
    ]
    yield "flat, given mount", _score_drives(bends + winding, Options())
    yield "hills, given mount", _score_drives(hills, Options())
    yield "flat, learned mount", _score_drives(winding, Options(settings=_UNKNOWN_ANGLES))
    yield "learned at: pitch and yaw errors, deg", "; ".join(_measure_learning(winding))
    yield "lag of the offset, ms", f"{_measure_lag_ms(winding):.0f}"
    yield "conditions", _score_drives(conditions, Options(), ("f1_", "condition"))
    yield (
        "shift under 5 deg of pitch, px",
        f"{_measure_pitch_shift(True):.2f}; with no camera {_measure_pitch_shift(False):.2f}",
    )


if __name__ == "__main__":
    print("| Drives | Measured |\n|---|---|")
    Path(sys.argv[1]).mkdir(parents=True, exist_ok=True)
    for row in _compute_rows(Path(sys.argv[1])):
        print(f"| {' | '.join(row)} |", flush=True)
