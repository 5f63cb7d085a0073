import math

import numpy as np
import pytest

from lane_unet_ros.calibration.estimator import MountEstimator
from lane_unet_ros.calibration.yaw_filter import YawFilter
from lane_unet_ros.geometry.mount import Mount
from lane_unet_ros.tracking.profiles import PROFILES
from lane_unet_ros.tracking.road_estimate import MountObservation

DT, SPEED = 0.05, 20.0
MOUNT = Mount(1.5, pitch_deg=1.0, yaw_deg=0.5)


def feed_estimator(estimator, duration_s, pitch_deg=3.0, yaw_deg=-2.0, drift=0.0, assumed_speed=None):
    """The vehicle weaves, and its lane moves left at `drift` m/s."""
    rng = np.random.default_rng(0)
    for time in np.arange(0, duration_s, DT):
        velocity = drift + 0.2 * math.sin(1.5 * time)
        observation = MountObservation(
            dt=DT,
            pitch=math.radians(pitch_deg - MOUNT.pitch_deg + 0.3 * math.sin(8 * time)),
            heading=velocity / SPEED - math.radians(yaw_deg - MOUNT.yaw_deg) + rng.normal(0, 1e-3),
            heading_variance=1e-6,
            curvature=0.0,
            curvature_variation=0.0,
            lateral_displacement=velocity * DT,
            width_in_heights=2.4,
            speed=assumed_speed or SPEED,
            is_speed_measured=assumed_speed is None,
        )
        estimator.add_observation(observation, MOUNT)
    return estimator


@pytest.mark.parametrize(("drift", "assumed_speed"), [(0.0, None), (0.3, None), (0.1, 12.0)])
def test_the_mount_is_recovered_from_a_weaving_drive(drift, assumed_speed):
    estimator = feed_estimator(
        MountEstimator(0.0, PROFILES["road"]), 10, drift=drift, assumed_speed=assumed_speed
    )
    assert estimator.estimate == pytest.approx((3.0, -2.0, 2.4), abs=0.08)
    assert abs(math.radians(-2.0) - estimator.yaw_filter.yaw) < 2 * math.sqrt(estimator.yaw_filter.variance)


def test_a_short_drive_gives_no_estimate():
    assert feed_estimator(MountEstimator(0.0, PROFILES["road"]), 2).estimate is None


@pytest.mark.parametrize(("change_deg", "duration_s"), [(1.0, 1.0), (0.4, 3.0)])
def test_a_change_of_yaw_is_followed_with_no_jump_to_announce_it(change_deg, duration_s):
    estimator = feed_estimator(MountEstimator(0.0, PROFILES["road"]), 60)
    feed_estimator(estimator, duration_s, yaw_deg=-2.0 + change_deg)
    assert estimator.estimate.yaw_deg == pytest.approx(-2.0 + change_deg, abs=0.15)


def test_braking_leaves_the_pitch_and_a_moved_camera_changes_it():
    estimator = feed_estimator(MountEstimator(0.0, PROFILES["road"]), 60)
    assert feed_estimator(estimator, 3, pitch_deg=5.0).estimate.pitch_deg == pytest.approx(3.0, abs=0.1)
    assert feed_estimator(estimator, 6, pitch_deg=5.0).estimate.pitch_deg == pytest.approx(5.0, abs=0.2)


@pytest.mark.parametrize(("curvature_variation", "expected_deg"), [(0.008, 0.0), (0.0, 1.2)])
def test_a_heading_bias_is_a_change_of_yaw_only_where_the_curvature_is_constant(
    curvature_variation, expected_deg
):
    yaw_filter = YawFilter(0.0, PROFILES["road"])
    for yaw_deg, variation in [(0.0, 0.0)] * 40 + [(1.2, curvature_variation)] * 8:
        yaw_filter.update(math.radians(yaw_deg), 0.003**2, 0.0, 0.0, variation, 0.25, False)
    assert math.degrees(yaw_filter.yaw) == pytest.approx(expected_deg, abs=0.15)


def test_a_heading_that_changes_quickly_says_nothing_of_the_yaw():
    estimator = MountEstimator(MOUNT.yaw_deg, PROFILES["road"])
    for heading in np.arange(0.5, 0.1, -0.4 * DT):
        estimator.add_observation(
            MountObservation(DT, 0.0, heading, 1e-6, 0.0, 0.0, 0.0, 2.4, SPEED, False), MOUNT
        )
    assert math.degrees(estimator.yaw_filter.yaw) == pytest.approx(MOUNT.yaw_deg)


def test_a_yaw_that_has_moved_with_no_jump_is_suspected_until_it_settles():
    yaw_filter, suspected_stds_deg = YawFilter(0.0, PROFILES["road"]), []
    for yaw_deg in [0.0] * 40 + [1.2] * 120:
        yaw_filter.update(math.radians(yaw_deg), 0.003**2, 0.0, 0.0, 0.0, 0.25, True)
        suspected_stds_deg.append(math.degrees(math.sqrt(yaw_filter.suspected_variance)))
    assert suspected_stds_deg[39] < 0.02 and suspected_stds_deg[52] > 0.25 and suspected_stds_deg[-1] < 0.02
