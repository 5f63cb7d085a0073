import itertools
import time
from dataclasses import replace

import cv2
import numpy as np
import pytest

from lane_unet_ros.calibration import storage
from lane_unet_ros.datasets.lines import interpolate_columns
from roads import CAMERA, FPS, MOUNT, create_detector, get_mount_settings, render_clip

BLACK = np.zeros((360, 640, 3), np.uint8)
HEIGHT_ONLY = {"mount.height": MOUNT.height, "mount.x": MOUNT.x}


def run_clip(detector, clip):
    return [detector.detect(*frame) for frame in clip.frames]


def render_lane_change():
    return render_clip(110, lane_change=True)


def test_ids_hold_and_positions_follow_through_a_lane_change():
    clip, track_ids, ego_lane_count = render_lane_change(), {}, 0
    results = run_clip(create_detector(**get_mount_settings()), clip)
    for result, truth in zip(results, clip.truths, strict=True):
        ego_lane_count += result.ego is not None
        for lane in (lane for lane in result.lanes if abs(lane.position) == 1):
            line = min(truth, key=lambda line: abs(np.interp(8, *line.ground.T) - lane.curve.y(8)))
            assert abs(np.interp(8, *line.ground.T) - lane.curve.y(8)) < 0.4
            assert track_ids.setdefault(line.index, lane.id) == lane.id
            assert lane.position == line.position or abs(np.interp(0, *line.ground.T)) < 0.25
    assert len(track_ids) == 3 and ego_lane_count == len(results)


def test_a_line_that_forks_away_is_followed_and_leaves_the_ego_lane():
    clip = render_clip(40, fork=-0.015)
    results = run_clip(create_detector(**get_mount_settings()), clip)
    assert (
        clip.get_true_y(-1, 1, 0) - clip.get_true_y(-1, -1, 0)
        > clip.get_true_y(0, 1, 0) - clip.get_true_y(0, -1, 0) + 0.7
    )
    errors = [
        abs(result.lane(side).curve.y(5) - clip.get_true_y(n, side, 5))
        for n, result in enumerate(results)
        for side in (1, -1)
    ]
    assert max(errors) < 0.25
    assert results[-1].road.ego_source == "one_line"
    assert results[-1].ego.width == pytest.approx(results[0].ego.width, abs=0.15)


@pytest.mark.parametrize("pitch", [-2.0, 3.0, 8.0])
def test_polylines_lie_on_the_paint_at_any_pitch(pitch):
    clip = render_clip(2, mount=(mount := replace(MOUNT, pitch_deg=pitch)))
    result = create_detector(**get_mount_settings(mount)).detect(clip.images[0])
    for line in (line for line in clip.truths[0] if abs(line.position) == 1):
        columns, rows = result.lane(line.position).points.T
        assert np.nanmedian(np.abs(interpolate_columns(line.points, rows) - columns)) < 0.6


def test_a_lost_line_is_held_with_growing_covariance_and_then_dropped():
    detector = create_detector(**get_mount_settings())
    last = run_clip(detector, render_clip())[-1]
    held = [detector.detect(BLACK, last.stamp + step / FPS).lane(1) for step in range(1, 7)]
    assert all(lane.id == last.lane(1).id and not lane.observed for lane in held[:4]) and held[5] is None
    variances = [lane.curve.covariance[0, 0] for lane in (last.lane(1), *held[:4])]
    assert all(a < b for a, b in itertools.pairwise(variances))


@pytest.mark.parametrize("jump", [-5, 5])
def test_a_jump_in_time_forgets_the_tracks(jump):
    detector = create_detector(**get_mount_settings())
    last = run_clip(detector, render_clip())[-1]
    result = detector.detect(render_clip().images[-1], last.stamp + jump)
    assert result.lanes and {lane.id for lane in result.lanes}.isdisjoint(lane.id for lane in last.lanes)


def test_a_still_between_frames_leaves_the_tracks_alone():
    reference, disturbed = create_detector(**get_mount_settings()), create_detector(**get_mount_settings())
    for frame in render_clip().frames:
        disturbed.detect(BLACK)
        assert disturbed.detect(*frame).to_dict() == reference.detect(*frame).to_dict()


def test_the_mount_is_learned_despite_a_lane_change_and_is_kept(tmp_path):
    settings = HEIGHT_ONLY | {"calibration_file": tmp_path / "mount.yaml"}
    learning = create_detector(**settings)
    results = run_clip(learning, render_lane_change())
    assert results[5].calibration.status == "learning" and results[5].ego is None and results[5].lanes
    learned = results[10 * FPS].calibration
    assert learned.status == "learned" and results[-1].ego
    assert (learned.pitch_deg, learned.yaw_deg) == pytest.approx((MOUNT.pitch_deg, MOUNT.yaw_deg), abs=0.2)

    learning.close()
    image = render_clip().images[0]
    assert create_detector(**settings).detect(image).calibration.pitch_deg == pytest.approx(
        learned.pitch_deg, abs=0.15
    )
    assert create_detector(replace(CAMERA, fx=600), **settings).detect(image).calibration.status == "learning"
    learning.reset_calibration()
    assert learning.detect(image).calibration.status == "learning" and not (tmp_path / "mount.yaml").exists()


def test_a_wrong_saved_mount_is_replaced(tmp_path):
    (file := tmp_path / "mount.yaml").write_text(
        "format: 1\nlens: [520, 520, 322, 178, 0]\npitch_deg: -3\nyaw_deg: 4\nwidth_in_heights: 2.4\n"
    )
    results = run_clip(create_detector(**HEIGHT_ONLY, calibration_file=file), clip := render_lane_change())
    width, learned = clip.get_true_y(0, 1, 0) - clip.get_true_y(0, -1, 0), results[-1].calibration
    assert all(abs(result.ego.width - width) < 0.2 for result in results if result.ego)
    assert all(result.ego for result in results[5:])  # until then, the wrong mount may leave it uncertain
    assert (learned.pitch_deg, learned.yaw_deg) == pytest.approx((MOUNT.pitch_deg, MOUNT.yaw_deg), abs=0.3)


def test_the_calibration_file_is_complete_after_close(tmp_path, monkeypatch):
    write = storage.write_atomically
    monkeypatch.setattr(storage, "write_atomically", lambda *arguments: time.sleep(0.2) or write(*arguments))
    detector = create_detector(**HEIGHT_ONLY, calibration_file=tmp_path / "mount.yaml")
    assert any(
        detector.detect(*frame).calibration.status == "learned" for frame in render_lane_change().frames
    )
    detector.close()
    assert "yaw_deg" in (tmp_path / "mount.yaml").read_text()


def test_a_short_clip_that_is_repeated_does_not_converge():
    detector = create_detector(**HEIGHT_ONLY)
    for _ in range(4):
        statuses = {detector.detect(*frame).calibration.status for frame in render_lane_change().frames[:20]}
        detector.reset_tracks()
    assert statuses == {"learning"}


def test_the_offset_is_a_fraction_of_the_width_with_no_intrinsics():
    clip = render_lane_change()
    results = run_clip(create_detector(None), clip)
    for frame_index in (10, 45, 100):
        left, right = (clip.get_true_y(frame_index, side, MOUNT.x) for side in (1, -1))
        expected = pytest.approx((left + right) / 2 / (left - right), abs=0.05)
        still = create_detector(None).detect(clip.images[frame_index])
        assert results[frame_index].road.offset_fraction == expected == still.road.offset_fraction
        assert still.road.ego_status == "no_calibration"


def test_a_parked_vehicle_learns_nothing_from_noise_and_crossing_traffic():
    parked, rng = create_detector(**HEIGHT_ONLY), np.random.default_rng(0)
    for frame_index in range(70):
        image = cv2.add(render_clip().images[0], rng.integers(0, 8, BLACK.shape, np.uint8))
        image[160:200, 9 * frame_index :][:, :80] = 30
        assert parked.detect(image, frame_index / FPS).calibration.status == "learning"


def test_lane_width_stands_in_for_the_height():
    clip = render_lane_change()
    result = run_clip(create_detector(lane_width=clip.get_true_y(0, 1, 0) - clip.get_true_y(0, -1, 0)), clip)[
        -1
    ]
    assert result.calibration.height == pytest.approx(MOUNT.height, rel=0.03)


def test_a_given_mount_that_disagrees_is_reported_and_its_pitch_is_followed():
    wrong = create_detector(**get_mount_settings(replace(MOUNT, pitch_deg=1.0)))
    result = run_clip(wrong, render_lane_change())[-1]
    assert "mount.pitch_deg is 1.0 but the lanes show" in wrong.calibrator.get_mount_mismatch_message()
    assert result.lane(1).curve.y(10) == pytest.approx(render_lane_change().get_true_y(-1, 1, 10), abs=0.15)


def test_odometry_carries_held_lines_through_a_bend():
    clip, detector = render_clip(12, radius=150), create_detector(**get_mount_settings())
    for frame_index, (image, stamp) in enumerate(clip.frames):
        result = detector.detect(
            image if frame_index < 8 else BLACK, stamp, clip.drive.compute_motion(frame_index / FPS)
        )
    lane = result.lane(1)
    assert not lane.observed and lane.curve.y(10) == pytest.approx(clip.get_true_y(11, 1, 10), abs=0.2)
