"""The public result of one frame, from the outputs of the pipeline's stages."""

from __future__ import annotations

from lane_unet_ros.decoding.prediction import Prediction
from lane_unet_ros.decoding.segmentation import Segmentation
from lane_unet_ros.result import Result
from lane_unet_ros.tracking.calibration_state import CalibrationState
from lane_unet_ros.tracking.road_estimate import RoadEstimate


def build_result(
    stamp: float | None,
    road: RoadEstimate,
    prediction: Prediction,
    calibration: CalibrationState,
    stage_durations_s: dict[str, float],
) -> Result:
    return Result(
        stamp,
        tuple(road.lanes),
        road.ego,
        calibration.summary,
        _create_segmentation(prediction, road.mask_values),
        stage_durations_s,
        road.road,
        road.centerline,
        road.compute_edges,
        calibration.mount if calibration.is_metric else None,
        road.pitch,
    )


def _create_segmentation(prediction: Prediction, mask_values: list[int]) -> Segmentation:
    unzoomed = prediction.unzoomed and _create_segmentation(prediction.unzoomed, [])
    return Segmentation(prediction.outputs, prediction.view, prediction.lines, mask_values, unzoomed)
