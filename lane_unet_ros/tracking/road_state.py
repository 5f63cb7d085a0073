"""All that the road filter keeps from frame to frame."""

from __future__ import annotations

from typing import Annotated, Any

from lane_unet_ros.jit import compile_function
from lane_unet_ros.records import Record, define_record, get_buffer_type
from lane_unet_ros.tracking.road_model import OFFSET, STATE_CAPACITY, get_line_state

_VECTOR, _MATRIX = (float, STATE_CAPACITY), (float, (STATE_CAPACITY, STATE_CAPACITY))

ROAD_STATE = define_record(
    # The estimate, with the shape prior. Its covariance is valid after the frame's update.
    state=_VECTOR,
    covariance=_MATRIX,
    # The recursion, without the shape prior.
    recursive_state=_VECTOR,
    recursive_covariance=_MATRIX,
    line_count=int,
    camera_height=float,
    camera_x=float,
    camera_y=float,
    yaw_std=float,  # of the mount
    has_odometry=bool,
    speed=float,  # odometry's, or else a usual one for the bends just ahead
    yaw_rate=float,
    age=float,  # s since the filter started
    visible_range=float,  # the arc length up to which clear points support the road
    range_support=float,  # these two are the profile's
    outer_slope_std=float,
    # Scales of the curvature's slope, in 1/m^2.
    min_roughness=float,  # of the profile
    roughness=float,  # of the road in sight
    recent_roughness=float,  # of the last bends
    expected_roughness=float,  # of what may come next
    # The last prediction, as (heading, curvature) at the nearest visible station before and after it.
    previous_direction=(float, 2),
    predicted_direction=(float, 2),
    predicted_ahead_heading=float,  # at AHEAD_STATION
    heading_step_std=float,  # infinite with no prediction
)
RoadState = Record
RoadBuffer = Annotated[Any, get_buffer_type(ROAD_STATE)]


@compile_function
def get_offset(road: RoadState, line: int) -> float:
    return road.state[get_line_state(line) + OFFSET]
