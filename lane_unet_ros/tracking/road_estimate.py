"""What the tracker concludes from one frame."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from lane_unet_ros.result import Centerline, Edge, Ego, Lane, Road


class MountObservation(NamedTuple):
    """What one frame shows of the mount. Lengths are a car's: see `compute_length_scale`."""

    dt: float  # since the previous frame, which has measured the same lines
    pitch: float  # beyond the mount's, rad
    heading: float  # of the lines
    heading_variance: float
    curvature: float
    curvature_variation: float  # near the vehicle
    lateral_displacement: float  # of the lines, to the left, since the previous frame
    width_in_heights: float
    speed: float
    is_speed_measured: bool


class RoadEstimate(NamedTuple):
    lanes: list[Lane]  # left to right
    mask_values: list[int]  # for each of the prediction's lines: 1 plus its index in `lanes`, or 0
    road: Road
    compute_edges: Callable[[], tuple[Edge, ...]]
    ego: Ego | None = None
    centerline: Centerline | None = None
    pitch: float = 0.0  # of this frame beyond the mount's, rad
    both_ego_lines_observed: bool = False
    mount_observation: MountObservation | None = None  # None at rest, and without both ego lines
    heading_jump: float = 0.0  # rad; the size of a sudden turn of the road, as from a knock
