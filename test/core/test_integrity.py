"""The ego lane is right within its covariance, or absent. See synthetic_drive.py for the inputs."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from lane_unet_ros import Motion
from lane_unet_ros.tracking import tracker
from lane_unet_ros.tracking.odometry import OdometryMonitor
from lane_unet_ros.tracking.profiles import PROFILES
from lane_unet_ros.tracking.road_model import LATERAL_VELOCITY
from synthetic_drive import FPS, MOUNT, START_S, Line, SyntheticDrive

BEND_150 = {"knots": (0, 40, 90, 400), "curvatures": (0, 0, 1 / 150, 1 / 150)}
NO_ODOMETRY = {"convert_motion": lambda motion: None}
UNKNOWN_ANGLES = {"mount.pitch_deg": None, "mount.yaw_deg": None}


def get_values(results, name):
    return [getattr(result.road, name) for result in results]


def turn_camera(angle_deg, start_s=0.0):
    return lambda time: replace(MOUNT, yaw_deg=MOUNT.yaw_deg + angle_deg * (time >= start_s))


@pytest.mark.parametrize("odometry", [{}, NO_ODOMETRY])
@pytest.mark.parametrize(
    ("knots", "curvatures", "speed"),
    [
        ((0, 30, 50, 110), (0, 0, 1 / 40, 1 / 40), 10),
        ((0, 35, 45, 65, 75, 100), (0, 0, 1 / 60, 1 / 60, -1 / 60, -1 / 60), 12),
        ((0, 20, 28, 36, 44, 60), (0, 0, -1 / 10, -1 / 10, 0, 0), 5.5),
    ],
)
def test_the_ego_lane_holds_through_tight_bends(knots, curvatures, speed, odometry):
    drive = SyntheticDrive(knots, curvatures, speed, **odometry)
    results = drive.run(6.5)
    assert set(get_values(results, "ego_status")) == {"valid"}
    assert "rejected" not in get_values(results, "odometry_status")
    assert drive.count_confidently_wrong(results, 5) == drive.count_confidently_wrong(results, 10) == 0
    assert np.nanpercentile(np.abs(drive.compute_errors(results, 5)[0]), 90) < 0.15


def test_a_small_robot_gets_the_same_lane_to_scale():
    limits = {"ego.min_width": 0.1, "ego.max_curvature": 10}
    drive = SyntheticDrive((0, 30, 50, 110), (0, 0, 1 / 40, 1 / 40), 10, settings=limits, scale=0.1)
    results = drive.run(6)
    assert np.max(np.abs(drive.compute_errors(results, 0.8)[0])) < 0.01
    assert (results[-1].ego.width, results[-1].ego.curvature) == pytest.approx((0.36, 0.25), rel=0.05)


def test_one_line_keeps_the_lane_with_a_growing_variance():
    drive = SyntheticDrive(lines=(Line(1.6), Line(-1.6, absent=(60, 1000))))
    results = drive.run(8)
    assert results[4 * FPS].road.ego_source == "one_line" and results[-1].lane(-1) is None
    assert np.max(np.abs(drive.compute_errors(results, 8)[0])) < 0.15
    assert results[-1].ego.width == pytest.approx(3.2, abs=0.05)
    assert results[-1].ego.covariance[0, 0] > 1.5 * results[4 * FPS].ego.covariance[0, 0]


def test_one_line_of_an_unknown_lane_needs_lane_width():
    lines = (Line(1.8),)
    assert SyntheticDrive(lines=lines).run(0.5)[-1].road.ego_status == "no_lane"
    ego = SyntheticDrive(lines=lines, settings={"lane_width": 3.6}).run(1)[-1].ego
    assert ego is None or abs(ego.offset) < 0.2


@pytest.mark.parametrize("side", [1, -1])
@pytest.mark.parametrize("slope", [0.015, 0.06])
def test_the_through_lane_is_kept_at_an_exit(slope, side):
    leaving = Line(lambda s: side * (1.8 + slope * np.maximum(s - 80, 0)))
    drive = SyntheticDrive(lines=(Line(-side * 5.4), Line(-side * 1.8, is_dashed=True), leaving)[::-side])
    results = drive.run(7)
    errors, _ = drive.compute_errors(results, 10)
    assert np.max(np.abs(errors)) < 0.3 and abs(errors[-1]) < 0.1
    assert drive.count_confidently_wrong(results, 10) == 0


@pytest.mark.parametrize("side", [1, -1])
def test_an_exit_that_a_faint_third_line_cannot_contradict_is_in_the_covariance(side):
    leaving = Line(lambda s: side * (1.8 + 0.03 * np.maximum(s - 80, 0)))
    third = Line(-side * 5.4, is_dashed=True, contrast=0.01)
    drive = SyntheticDrive(lines=(third, Line(-side * 1.8), leaving)[::-side])
    assert drive.count_confidently_wrong(drive.run(5), 20) == 0


@pytest.mark.parametrize("side", [1, -1])
def test_an_exit_that_a_faint_dashed_line_cannot_contradict_is_in_the_covariance(side):
    leaving = Line(lambda s: side * (1.8 + 0.08 * np.maximum(s - 80, 0)))
    drive = SyntheticDrive(lines=(Line(-side * 1.8, is_dashed=True, contrast=0.02), leaving)[::-side])
    assert drive.count_confidently_wrong(drive.run(3.2), 20) == 0


@pytest.mark.parametrize("drift_m", [0.45, -0.45])
def test_a_line_that_drifts_slowly_widens_the_covariance(drift_m):
    drifting = Line(lambda s: -1.8 + np.interp(s, (60, 280), (0, drift_m)))
    drive = SyntheticDrive(lines=(Line(1.8), drifting))
    results = drive.run(14)
    assert set(get_values(results, "ego_source")) == {"both_lines"}
    assert drive.count_confidently_wrong(results, 5) == 0


def test_a_solid_line_with_almost_no_contrast_may_be_a_seam():
    drive = SyntheticDrive(lines=(Line(1.8), Line(-1.45, contrast=0.03)))
    results = drive.run(3)
    assert results[-1].ego and drive.count_confidently_wrong(results, 5) == 0


def test_a_faint_line_that_strays_does_not_outvote_a_clear_one():
    straying = Line(lambda s: np.interp(s, (60, 90), (-1.8, -2.4)), is_dashed=True, contrast=0.15)
    drive = SyntheticDrive(lines=(Line(1.8), straying, Line(-5.4, contrast=0.05)))
    assert abs(drive.compute_errors(drive.run(5), 5)[0][-1]) < 0.15


def test_a_frame_that_breaks_the_filter_gives_no_lane_and_the_next_one_does():
    drive = SyntheticDrive()
    drive.run(1)
    drive.tracker._lines.road["recursive_covariance"] *= -1
    broken, recovered = (drive.process_frame(1 + index / FPS) for index in range(2))
    assert broken.ego is None and not broken.lanes
    assert recovered.ego.width == pytest.approx(3.6, abs=0.05)


def test_the_lane_follows_a_lasting_change_of_width():
    drive = SyntheticDrive(lines=(Line(1.8), Line(lambda s: -np.interp(s, (60, 80), (1.8, 1.2)))))
    result = drive.run(7)[-1]
    assert result.road.ego_source == "both_lines" and result.ego.width == pytest.approx(3.0, abs=0.05)


@pytest.mark.parametrize("step_m", [0.15, 0.7])
def test_the_filter_restarts_from_a_frame_that_contradicts_it(step_m):
    drive = SyntheticDrive(get_lateral_position=lambda time: step_m * (time > 1.03))
    before, after = drive.run(17 / FPS)[-2:]
    assert after.ego.offset == pytest.approx(-step_m, abs=0.02)
    assert [lane.id for lane in after.lanes] == [lane.id for lane in before.lanes]


@pytest.mark.parametrize(
    "convert_motion",
    [
        lambda motion: Motion(motion.speed, -motion.yaw_rate),
        lambda motion: Motion(-motion.speed, motion.yaw_rate),
        lambda motion: Motion(motion.speed, np.degrees(motion.yaw_rate)),
        lambda motion: Motion(motion.speed * 3.6, motion.yaw_rate),
        lambda motion: Motion(0.0, 0.0),
    ],
    ids=["yaw rate's sign", "speed's sign", "deg/s", "km/h", "zero"],
)
def test_wrong_odometry_is_reported_and_left_out(convert_motion):
    drive = SyntheticDrive(**BEND_150, convert_motion=convert_motion)
    results = drive.run(5)
    assert results[-1].road.odometry_status == "rejected" and "odom" in drive.tracker.odometry.get_warning()
    assert np.max(np.abs(drive.compute_errors(results, 10)[0])) < 0.1


def test_odometry_is_used_again_once_it_agrees():
    signs = iter([-1] * 4 * FPS + [1] * 6 * FPS)
    drive = SyntheticDrive(
        **BEND_150, convert_motion=lambda motion: Motion(20, next(signs) * motion.yaw_rate)
    )
    statuses = get_values(drive.run(10), "odometry_status")
    assert (statuses[4 * FPS - 1], statuses[-1]) == ("rejected", "used")


@pytest.mark.parametrize(("contrast", "is_used"), [(0, True), (100, False)])
def test_a_creeping_speed_is_used_only_while_the_images_are_still(contrast, is_used):
    monitor, motion, rng = OdometryMonitor(), Motion(0.1, 0.0), np.random.default_rng(0)
    model_input = SimpleNamespace(read_pixels=lambda: rng.uniform(0, contrast, (192, 512, 3)))
    selected = [monitor.select_motion(motion, PROFILES["road"], model_input, stamp) for stamp in range(3)]
    assert selected[-1] == (motion if is_used else None) and monitor.get_warning() == ""


def test_a_twist_of_zero_does_not_stop_calibration():
    drive = SyntheticDrive(settings=UNKNOWN_ANGLES, convert_motion=lambda motion: Motion(0.0, 0.0))
    assert drive.run(7)[-1].calibration.status == "learned"


@pytest.mark.parametrize("odometry", [{}, NO_ODOMETRY])
@pytest.mark.parametrize("settings", [{}, {"mount.yaw_deg": None}], ids=["given", "unknown"])
def test_a_wrong_yaw_is_in_the_covariance_until_it_is_corrected(settings, odometry):
    drive = SyntheticDrive(settings=settings, get_true_mount=turn_camera(2), **odometry)
    results = drive.run(3)
    assert drive.count_confidently_wrong(results, 10) == drive.count_confidently_wrong(results, 30) == 0
    assert abs(drive.compute_errors(results, 30)[0][-1]) < 0.15
    assert ("mount.yaw_deg is 0.5" in drive.calibrator.get_mount_mismatch_message()) == (not settings)


def test_a_wrong_yaw_is_found_from_a_single_line():
    drive = SyntheticDrive(lines=(Line(-1.8),), settings={"lane_width": 3.6}, get_true_mount=turn_camera(3))
    assert drive.run(2)[-1].calibration.yaw_deg == pytest.approx(MOUNT.yaw_deg + 3, abs=0.8)


def test_a_right_yaw_is_kept_and_then_trusted():
    results = SyntheticDrive().run(3)
    assert {result.calibration.yaw_deg for result in results} == {MOUNT.yaw_deg}
    assert results[0].road.range < 25 < 35 < results[-1].road.range


def test_a_saved_mount_is_verified_before_it_is_trusted(tmp_path):
    settings = UNKNOWN_ANGLES | {"calibration_file": tmp_path / "mount.yaml"}
    first = SyntheticDrive(settings=settings)
    first.run(6)
    first.store.flush()
    drive = SyntheticDrive(settings=settings, get_true_mount=turn_camera(3))
    results = drive.run(2)
    assert results[0].calibration.status == "learned" and drive.count_confidently_wrong(results, 10) == 0
    assert results[-1].calibration.yaw_deg == pytest.approx(MOUNT.yaw_deg + 3, abs=0.2)


@pytest.mark.parametrize("odometry", [{}, NO_ODOMETRY])
@pytest.mark.parametrize("angle_deg", [1, -3])
def test_a_knock_shows_at_once_and_is_corrected_within_two_seconds(angle_deg, odometry):
    drive = SyntheticDrive(get_true_mount=turn_camera(angle_deg, start_s=3), **odometry)
    results = drive.run(5)
    assert drive.count_confidently_wrong(results, 30) == 0
    assert results[-1].calibration.yaw_deg == pytest.approx(MOUNT.yaw_deg + angle_deg, abs=0.25)


def test_a_filter_that_starts_at_the_exit_of_a_tight_bend_does_not_extrapolate_the_straight():
    drive = SyntheticDrive((0, 15, 15.5, 100), (0.07, 0.07, 0, 0), 5.5, **NO_ODOMETRY)
    results = drive.run(2.5)
    assert results[-1].ego
    for result in (result for result in results if result.ego):
        error = result.ego.offset - drive.compute_true_y(result.stamp, 0)
        assert abs(error) < max(0.15, 4 * np.sqrt(result.ego.covariance[0, 0]))


def test_an_uncertain_lane_is_withheld():
    drive = SyntheticDrive(
        lines=(Line(1.8, absent=(30, 999)), Line(-1.8, absent=(30, 999))),
        settings={"tracking.hold_time": 5},
        **NO_ODOMETRY,
    )
    results = drive.run(4)
    assert results[-1].road.ego_status == "uncertain" and results[-1].lane(1).curve
    assert results[-1].ego is results[-1].centerline() is results[-1].centerline_points() is None
    assert max(result.ego.covariance[0, 0] for result in results if result.ego) <= 0.3**2


@pytest.mark.parametrize(("side", "name"), [(1, "left"), (-1, "right")])
def test_a_drift_gives_a_crossing_time_a_warning_and_a_lane_change(side, name):
    drive = SyntheticDrive(
        lines=(Line(5.4), Line(1.8), Line(-1.8), Line(-5.4)),
        settings={"vehicle_width": 1.6},
        get_lateral_position=lambda time: side * 0.5 * time,
    )
    results, other = drive.run(6), "right" if side > 0 else "left"
    times, departures = (
        get_values(results, f"time_to_crossing_{name}"),
        get_values(results, f"departure_{name}"),
    )
    assert times[FPS * 2 // 3] == pytest.approx(2 - 2 / 3, abs=0.2) and times[3 * FPS] == 0
    assert not departures[FPS * 2 // 3] and departures[FPS * 4 // 3]
    assert get_values(results, f"time_to_crossing_{other}")[FPS] is None
    assert [change for change in get_values(results, "lane_change") if change != "none"] == [name]
    assert results[-1].road.lane_index == side
    assert results[-1].road.offset_fraction == pytest.approx(side * (3.6 - 3) / 3.6, abs=0.02)


def test_weaving_on_a_line_is_no_lane_change():
    drive = SyntheticDrive(get_lateral_position=lambda time: 1.8 + 0.12 * np.sin(3 * time))
    assert set(get_values(drive.run(3), "lane_change")) == {"none"}


def test_a_parallel_line_further_out_does_not_replace_a_line_that_ends():
    line_then_kerb = Line(lambda s: np.where(s < 100, -1.8, -2.8), absent=(60, 140))
    drive = SyntheticDrive(lines=(Line(1.8), line_then_kerb))
    results = drive.run(9)
    assert results[-1].lane(-1) and abs(drive.compute_errors(results, 8)[0][-1]) < 0.15


def test_a_kerb_that_outlasts_both_lines_keeps_its_distance_from_the_lane():
    lines = (Line(1.8, absent=(135, 999)), Line(-1.8, absent=(60, 999)), Line(-2.8, absent=(0, 100)))
    drive = SyntheticDrive(lines=lines)
    results = drive.run(8)
    assert results[-1].ego and np.nanmax(np.abs(drive.compute_errors(results, 8)[0])) < 0.3


def test_a_faint_parallel_line_does_not_narrow_the_lane():
    crack = Line(-1.1, absent=(0, 70), contrast=0.03)
    drive = SyntheticDrive(lines=(Line(1.8), crack, Line(-1.8, absent=(60, 999))))
    assert drive.run(6)[-1].ego.width == pytest.approx(3.6, abs=0.05)


def test_a_width_that_was_seen_briefly_soon_yields_to_two_parallel_lines():
    lines = (Line(1.8), Line(-0.9, absent=(30, 999)), Line(-1.8, absent=(0, 40)))
    result = SyntheticDrive(lines=lines).run(5)[-1]
    assert result.road.ego_source == "both_lines" and result.ego.width == pytest.approx(3.6, abs=0.05)


def test_the_former_width_returns_soon_after_a_crack_has_narrowed_the_lane():
    drive = SyntheticDrive(lines=(Line(1.8), Line(lambda s: np.where((s > 105) & (s < 200), -1.2, -1.8))))
    widths = [result.ego.width for result in drive.run(12)]
    assert min(widths) < 3.1 and widths[-1] == pytest.approx(3.6, abs=0.05)


def test_a_brief_line_inside_the_lane_is_not_its_boundary():
    drive = SyntheticDrive(lines=(Line(1.8), Line(-1.8, is_dashed=True)))
    drive.run(2)
    drive.lines = (Line(1.8), Line(0.3, contrast=0.2), Line(-1.8, is_dashed=True))
    results = [drive.process_frame(2 + index / FPS) for index in range(5)]
    assert [result.lane(1).curve.y(10) for result in results] == pytest.approx([1.7] * 5, abs=0.3)


def test_a_line_that_jumps_is_left_out_although_the_other_is_the_solid_one(monkeypatch):
    drive, update_ego_lane = (
        SyntheticDrive(lines=(Line(1.8), Line(-1.8, is_dashed=True), Line(-5.4))),
        tracker._update_ego_lane,
    )
    drive.run(2)

    def move_right_line(ego, road, tracks, dt):
        tracks["offset"][tracks["position"] == -1] += 0.9
        return update_ego_lane(ego, road, tracks, dt)

    monkeypatch.setattr(tracker, "_update_ego_lane", move_right_line)
    drive.process_frame(2)
    assert drive.tracker._lines.tracks["position"][drive.tracker._ego["right_line"]] == 1


def test_a_line_with_no_paint_is_reported_but_not_measured():
    result = SyntheticDrive(lines=(Line(1.8), Line(-1.8, has_paint=False))).run(1)[-1]
    assert result.lane(1).observed and result.ego is None
    assert not result.lane(-1).observed and result.lane(-1).curve is None


@pytest.mark.parametrize(
    ("confidence", "contrast", "is_observed"), [(0.75, 0.0, False), (0.75, 0.5, True), (0.92, 0.0, True)]
)
def test_a_line_is_observed_for_a_high_confidence_or_for_a_lower_one_with_contrast(
    confidence, contrast, is_observed
):
    lines = Line(1.8), Line(-1.8, contrast=contrast, confidence=confidence)
    assert SyntheticDrive(lines=lines).run(1)[-1].lane(-1).observed == is_observed


def test_a_line_that_had_clear_paint_stays_observed_when_it_fades():
    drive = SyntheticDrive()
    drive.run(1)
    drive.lines = Line(1.8), Line(-1.8, contrast=0.0, confidence=0.6)
    assert drive.process_frame(1.0).lane(-1).observed


USE_EDGES = {"ego.use_edges": True}


@pytest.mark.parametrize(
    ("lines", "edges", "width"),
    [((), (2.0, -2.0), 4.0), ((), (4.8, -1.6), 3.2), ((Line(1.7, is_dashed=True),), (5.0, -1.7), 3.4)],
    ids=["one lane", "two lanes", "a centre line"],
)
def test_edges_give_the_lane_of_an_unmarked_road(lines, edges, width):
    drive = SyntheticDrive((0, 20, 50, 200), (0, 0, 1 / 100, 1 / 100), 12, lines, edges, USE_EDGES)
    results = drive.run(4)
    result = results[-1]
    assert result.road.ego_source == "edges" and result.ego.width == pytest.approx(width, abs=0.2)
    assert np.max(np.abs(drive.compute_errors(results[FPS:], 10)[0])) < 0.2
    assert [edge.position for edge in result.edges] == [1, -1] and len(result.to_dict()["edges"]) == 2
    for edge, offset in zip(result.edges, edges, strict=True):
        assert edge.curve.y(12) == pytest.approx(drive.compute_true_y(result.stamp, 12, offset), abs=0.2)
    on_road, off_road = result.sample_drivable(np.array([(10, 0.5), (10, -3.5)]))
    assert on_road > 0.9 > 0.1 > off_road and result.drivable_mask()[300, 320] == 255


def test_a_wide_open_area_is_no_lane():
    assert (
        SyntheticDrive(lines=(), edges=(7.0, -6.0), settings=USE_EDGES).run(1)[-1].road.ego_status
        == "no_lane"
    )


def test_edges_are_reported_but_give_no_ego_lane_by_default():
    result = SyntheticDrive(lines=(), edges=(2.0, -2.0)).run(2)[-1]
    assert len(result.edges) == 2 and result.road.ego_status == "no_lane"


def test_a_new_filter_with_a_heading_in_a_tight_bend_withholds_the_lane_until_its_offset_is_certain():
    drive = SyntheticDrive(
        (0, 100), (0.05, 0.05), 5.5, get_lateral_position=lambda time: 0.5 * np.sin(1.3 * time)
    )
    results = drive.run(1)
    assert results[0].road.ego_status == "uncertain" and results[-1].ego
    assert max(result.ego.covariance[0, 0] for result in results if result.ego) <= 0.3**2


def test_clear_outer_lines_give_the_bend_that_faint_boundaries_miss():
    def bend_away(offset):
        return Line(lambda s: offset - 8e-4 * np.maximum(s - 10, 0) ** 2, contrast=0.2)

    drive = SyntheticDrive(lines=(Line(5.4), bend_away(1.8), bend_away(-1.8), Line(-5.4)))
    assert abs(drive.run(1 / FPS)[0].ego.curvature) < 8e-4


def test_an_outer_line_that_leaves_is_followed_and_does_not_bend_the_lane():
    leaving = Line(lambda s: -5.4 - 0.06 * np.maximum(s - 40, 0))
    drive = SyntheticDrive(lines=(Line(1.8), Line(-1.8, is_dashed=True), leaving))
    results = drive.run(2.5)
    assert np.nanmax(np.abs(drive.compute_errors(results, 20)[0])) < 0.05
    expected = drive.compute_true_y(
        results[-1].stamp, 20, leaving.get_offset(10 + 20 * results[-1].stamp + 20)
    )
    assert results[-1].lane(-2).curve.y(20) == pytest.approx(expected, abs=0.15)


def test_the_range_grows_at_a_limited_rate_after_a_stretch_with_no_distant_paint():
    drive, ranges = SyntheticDrive(), []
    for index in range(4 * FPS):
        end_s = START_S + drive.speed * index / FPS + (18 if index < 3 * FPS else 999)
        drive.lines = (Line(1.8, absent=(end_s, 9999)), Line(-1.8, absent=(end_s, 9999)))
        ranges.append(drive.process_frame(index / FPS).road.range)
    assert ranges[3 * FPS] < 25 and ranges[-1] > 35


def test_a_knock_that_is_spread_over_several_frames_shows_with_odometry():
    def turn_gradually(time):
        return replace(MOUNT, yaw_deg=MOUNT.yaw_deg + np.interp(time, (3, 3.27), (0, 1.2)))

    drive = SyntheticDrive(get_true_mount=turn_gradually)
    jumps = []
    update_estimate = drive.calibrator.update_estimate
    drive.calibrator.update_estimate = lambda road, time: (
        jumps.append(road.heading_jump),
        update_estimate(road, time),
    )
    results = drive.run(5)
    assert not any(jumps[: 3 * FPS]) and any(jumps[3 * FPS : round(3.5 * FPS)])
    assert drive.count_confidently_wrong(results, 20) == 0


def test_a_lane_that_steps_sideways_is_doubted_for_a_moment():
    drive = SyntheticDrive(get_lateral_position=lambda time: 0.6 * (time > 2.03))
    stds = [result.ego and np.sqrt(result.ego.covariance[0, 0]) for result in drive.run(5)]
    assert stds[2 * FPS] < 0.05 and stds[2 * FPS + 2] > 0.15 and stds[-1] < 0.05


def test_a_boundary_that_moves_with_the_line_beyond_it_is_kept_over_a_solid_outermost_one():
    drive = SyntheticDrive(lines=(Line(5.4, contrast=0.3), Line(1.8, True, contrast=0.3), Line(-1.8)))
    drive.run(2)
    drive.lines = (Line(5.9, contrast=0.3), Line(2.3, True, contrast=0.3), Line(-1.8))
    results = [drive.process_frame(2 + index / FPS) for index in range(FPS)]
    assert results[-1].road.ego_source == "one_line"
    assert drive.compute_errors(results, 5)[0][-1] == pytest.approx(0.5, abs=0.15)


def test_two_faint_lines_are_followed_past_a_steep_exit_and_its_gore():
    exit_line = Line(lambda s: -1.8 - np.clip(0.07 * (s - 80), 0, 3.6))
    gore_line = Line(lambda s: -1.8 - 0.06 * np.maximum(s - 150, 0), absent=(0, 135))
    faint_lines = Line(5.4, True, contrast=0.15), Line(1.8, True, contrast=0.15)
    drive = SyntheticDrive(lines=(*faint_lines, gore_line, exit_line), speed=25.0)
    errors = drive.compute_errors(drive.run(6.6), 5)[0]
    assert np.isfinite(errors[-1]) and np.nanmax(np.abs(errors)) < 0.5


@pytest.mark.parametrize("side", [1, -1])
def test_a_bend_that_begins_towards_a_solid_outermost_line_is_doubted_more_than_one_away_from_it(side):
    def compute_peak_std(direction):
        lines = (Line(side * 1.8), Line(-side * 1.8, is_dashed=True), Line(-side * 5.4))[::side]
        drive = SyntheticDrive((0, 90, 130, 900), (0, 0, direction / 500, direction / 500), 28.0, lines)
        stds = drive.compute_errors(drive.run(12), 20)[1]
        assert stds[-1] < 0.05
        return stds[2 * FPS :].max()

    assert compute_peak_std(side) > 1.5 * compute_peak_std(-side)


def test_a_body_that_dives_beside_a_solid_outermost_line_may_be_an_exit():
    def dive(time):
        return replace(MOUNT, pitch_deg=MOUNT.pitch_deg + 0.7 * (3 < time < 3.5))

    def compute_std(*outer_lines):
        drive = SyntheticDrive(
            lines=(Line(5.4), Line(1.8, True), Line(-1.8), *outer_lines), get_true_mount=dive
        )
        return np.sqrt(drive.run(3.5)[-1].ego.covariance[0, 0])

    assert compute_std() > 1.5 * compute_std(Line(-5.4))


def test_lines_that_slip_sideways_against_their_heading_widen_the_covariance():
    drive = SyntheticDrive(lines=(Line(5.4), Line(1.8, is_dashed=True), Line(-1.8), Line(-5.4)))
    before = drive.run(4)[-1].ego.covariance
    drive.tracker._lines.road["state"][LATERAL_VELOCITY] = 0.5
    drive.tracker._lines.road["recursive_state"][LATERAL_VELOCITY] = 0.5
    after = drive.process_frame(4.0).ego.covariance
    assert before[0, 0] < 0.03**2 and after[0, 0] > 0.06**2 and after[1, 1] > 4 * before[1, 1]


def test_a_new_line_is_kept_over_one_that_bounds_the_next_lane():
    drive = SyntheticDrive(
        lines=(Line(3.6), Line(1.2, is_dashed=True), Line(-1.2)), settings={"ego.max_width": 6}
    )
    results = drive.run(2)
    for lines in ((Line(3.6),), (Line(3.6), Line(-1.2))):
        drive.lines = lines
        results += [drive.process_frame((len(results) + index) / FPS) for index in range(FPS)]
    errors = drive.compute_errors(results, 5)[0]
    assert np.isfinite(errors[-1]) and np.nanmax(np.abs(errors)) < 0.3


def test_a_line_that_is_first_found_inside_the_lane_does_not_drag_the_lane_with_it():
    converging = Line(lambda s: np.interp(s, (90, 150), (-0.5, -1.8)), absent=(0, 85))
    drive = SyntheticDrive(
        lines=(Line(1.8, absent=(60, 900)), Line(-1.8, absent=(60, 900)), converging, Line(-5.4))
    )
    errors = drive.compute_errors(drive.run(9), 5)[0]
    assert abs(errors[-1]) < 0.3
