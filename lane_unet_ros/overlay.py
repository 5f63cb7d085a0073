"""A result drawn over its frame, with a bird's-eye panel once there are metres."""

from __future__ import annotations

import cv2
import numpy as np

from lane_unet_ros.geometry.mount import compute_rotation
from lane_unet_ros.result import Curve, Lane, Result

# BGR. RViz's markers use them too.
LINE_COLORS = {"white": (255, 255, 255), "yellow": (0, 215, 255), "unknown": (255, 200, 120)}
CORRIDOR_COLOR = (90, 220, 60)
EDGE_COLOR = (60, 60, 255)
_DRIVABLE_COLOR = (255, 130, 40)
_PREDICTED_COLOR = (150, 150, 150)
_TINT_OPACITY = 0.25
_REFERENCE_WIDTH_PX, _MIN_SCALE = 1280, 0.5  # sizes below are for this width, and scale with it
_LINE_THICKNESS_PX, _TEXT_MARGIN_PX, _TEXT_SPACING_PX = 4, 14, 30
_LABEL_FONT_SCALE, _NOTE_FONT_SCALE = 0.55, 0.7
_SUBPIXEL_BITS = 2
_STRAIGHT_WIDTH_RATIOS = (7e-4, 0.02)  # of the lane's width to the radius: on a road, and on a track
_PANEL_RANGE_M, _PANEL_HALF_WIDTH_M, _PANEL_GRID_M = 60, 9.0, 10
# A track's panel has one scale for both axes, so that a right angle is drawn as one.
_TRACK_PANEL_RANGE_HEIGHTS, _TRACK_PANEL_GRIDS_M = 10, (0.25, 0.5, 1.0, 2.0)
_MIN_DEPRESSION = 0.03  # the tangent of a ray's angle below the horizon; a flatter one has no usable range
_PANEL_GRID_GRAY = 90
_PANEL_POINT_COUNT = 28


def draw_overlay(image: np.ndarray, result: Result, caption: str = "") -> np.ndarray:
    """Return a copy of the BGR `image` with `result` drawn on it, and `caption` along its bottom."""
    canvas = image.copy()
    scale = max(canvas.shape[1] / _REFERENCE_WIDTH_PX, _MIN_SCALE)
    thickness, margin = round(_LINE_THICKNESS_PX * scale), _TEXT_MARGIN_PX * scale
    _draw_areas(canvas, result)
    for edge in result.edges:
        _draw_polyline(canvas, edge.points, EDGE_COLOR, thickness)
    for lane in result.lanes:
        _draw_lane(canvas, lane.points, lane, thickness)
        label_origin = lane.points[len(lane.points) // 3] + margin
        _draw_text(canvas, f"#{lane.id} {lane.confidence:.2f}", label_origin, _LABEL_FONT_SCALE * scale)
    if result.ego or any(lane.curve for lane in result.lanes):
        _draw_birds_eye_panel(canvas, result)
    for row, note in enumerate(_format_notes(result), 1):
        _draw_text(canvas, note, np.array([margin, _TEXT_SPACING_PX * row * scale]), _NOTE_FONT_SCALE * scale)
    _draw_text(canvas, caption, np.array([margin, len(canvas) - margin]), _NOTE_FONT_SCALE * scale)
    return canvas


def is_track_result(result: Result) -> bool:
    """Return whether `result` has metres and comes from the robot profile."""
    return result.mount is not None and result.segmentation.view.is_track


def project_to_floor(result: Result, pixels: np.ndarray) -> np.ndarray:
    """Return (N, 2) source pixels as x and y in the vehicle frame. Unlike a cubic, they follow any bend."""
    assert result.mount
    mount, camera = result.mount, result.segmentation.view.camera
    vehicle_from_optical = compute_rotation(0, result.body_pitch, 0) @ mount.vehicle_from_optical
    rays = camera.rays_from_pixels(pixels) @ vehicle_from_optical.T
    rays = rays[-rays[:, 2] > _MIN_DEPRESSION * np.hypot(rays[:, 0], rays[:, 1])]
    return np.asarray(rays[:, :2] * (mount.height / -rays[:, 2:]) + (mount.x, mount.y))


def _format_notes(result: Result) -> list[str]:
    notes = [f"calibration: {result.calibration.status}"]
    if not (ego := result.ego):
        return [*notes, f"no ego lane: {result.road.ego_status}"]
    side = "left" if ego.curvature > 0 else "right"
    is_straight = abs(ego.curvature) * ego.width <= _STRAIGHT_WIDTH_RATIOS[is_track_result(result)]
    radius_m = 0 if is_straight else abs(1 / ego.curvature)
    return [
        *notes,
        f"offset {ego.offset:+.2f} m",
        f"heading {np.degrees(ego.heading):+.1f} deg",
        f"width {ego.width:.2f} m",
        "bend straight" if is_straight else f"bend {radius_m:.{0 if radius_m >= 10 else 2}f} m {side}",
    ]


def _draw_areas(canvas: np.ndarray, result: Result) -> None:
    """Tint the drivable area and, over it, the ego lane."""
    left, right = result.lane(1), result.lane(-1)
    outlines = []
    if left and right and (result.ego or not (left.curve or right.curve)):
        outlines.append(np.concatenate([left.points, right.points[::-1]]).round().astype(np.int32))
    drivable_mask = result.drivable_mask()
    # Only the rows from the road's far end down are blended.
    boxes = [cv2.boundingRect(each) for each in (*outlines, drivable_mask) if each is not None]
    top = min((max(y, 0) for _, y, _, height in boxes if height), default=len(canvas))
    if top >= len(canvas):
        return
    painted = (band := canvas[top:]).copy()
    if drivable_mask is not None:
        color_row = np.full((1, canvas.shape[1], 3), _DRIVABLE_COLOR, np.uint8)
        cv2.copyTo(color_row.repeat(len(band), axis=0), drivable_mask[top:], painted)
    cv2.fillPoly(painted, outlines, CORRIDOR_COLOR, offset=(0, -top))
    cv2.addWeighted(painted, _TINT_OPACITY, band, 1 - _TINT_OPACITY, 0, dst=band)


def _draw_lane(canvas: np.ndarray, points: np.ndarray, lane: Lane, thickness: int) -> None:
    color = LINE_COLORS[lane.color] if lane.observed else _PREDICTED_COLOR
    _draw_polyline(canvas, points, color, thickness, is_dashed=lane.marking == "dashed")


def _draw_polyline(
    canvas: np.ndarray,
    points: np.ndarray,
    color: tuple[int, int, int],
    thickness: int,
    is_dashed: bool = False,
) -> None:
    vertices = (points * 2**_SUBPIXEL_BITS).round().astype(np.int32)
    segments = (
        [vertices[start : start + 3] for start in range(0, len(vertices), 4)] if is_dashed else [vertices]
    )
    cv2.polylines(canvas, segments, False, color, thickness, cv2.LINE_AA, _SUBPIXEL_BITS)


def _draw_text(canvas: np.ndarray, text: str, origin: np.ndarray, font_scale: float) -> None:
    """Draw white text with a black shadow."""
    x, y = origin.astype(int).tolist()
    thickness = max(round(2 * font_scale), 1)
    for shift, color in ((1, (0, 0, 0)), (0, (255, 255, 255))):
        position = (x + shift, y + shift)
        cv2.putText(
            canvas, text, position, cv2.FONT_HERSHEY_SIMPLEX, font_scale, color, thickness, cv2.LINE_AA
        )


def _draw_birds_eye_panel(canvas: np.ndarray, result: Result) -> None:
    height, width = len(canvas) // 2, canvas.shape[1] // 6
    range_m, half_width_m, grid_m = float(_PANEL_RANGE_M), _PANEL_HALF_WIDTH_M, float(_PANEL_GRID_M)
    if (is_track := is_track_result(result)) and result.mount:
        height = width = min(canvas.shape[:2]) * 2 // 5
        range_m = _TRACK_PANEL_RANGE_HEIGHTS * result.mount.height
        half_width_m = range_m / 2
        grid_m = min(_TRACK_PANEL_GRIDS_M, key=lambda size: abs(3 * size - range_m))
    panel = canvas[:height, -width:]
    panel //= 4

    def project_points(x: np.ndarray, y: np.ndarray) -> np.ndarray:
        return np.stack([width / 2 * (1 - y / half_width_m), height * (1 - x / range_m)], 1)

    def project_curve(curve: Curve) -> np.ndarray:
        x = np.linspace(*curve.range, _PANEL_POINT_COUNT)
        return project_points(x, curve.y(x))

    for distance_m in np.arange(grid_m, range_m, grid_m):
        row = int(height * (1 - distance_m / range_m))
        panel[row] = _PANEL_GRID_GRAY
        _draw_text(panel, f"{distance_m:g} m", np.array([3, row - 3]), width / 600)
    for edge in result.edges:
        if edge.curve:
            _draw_polyline(panel, project_curve(edge.curve), EDGE_COLOR, 2)
    for lane in result.lanes:
        if lane.curve:
            points = (
                project_points(*project_to_floor(result, lane.points).T)
                if is_track
                else project_curve(lane.curve)
            )
            _draw_lane(panel, points, lane, 2)
    if (centerline := result.centerline_points()) is not None:
        _draw_polyline(panel, project_points(*centerline.T), CORRIDOR_COLOR, 1)
    cv2.drawMarker(panel, (width // 2, height - 8), CORRIDOR_COLOR, cv2.MARKER_TRIANGLE_UP, 12, 2)
