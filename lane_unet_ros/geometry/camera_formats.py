"""Parses the camera files that calibration tools write."""

from __future__ import annotations

import re
from types import SimpleNamespace
from typing import Any

import cv2
import numpy as np

from lane_unet_ros.geometry.camera import COEFFICIENT_COUNTS
from lane_unet_ros.yaml_file import parse_yaml

_MODEL_ALIASES = {
    **dict.fromkeys(("", "none", "radtan", "radial-tangential"), "plumb_bob"),
    **dict.fromkeys(("fisheye", "equi", "kannala_brandt"), "equidistant"),
}
# Each field's keys, in lower case without separators: camera_calibration's and OpenCV's, then CameraInfo's.
_KEYS = {
    "image_width": ("imagewidth", "width"),
    "image_height": ("imageheight", "height"),
    "camera_matrix": ("cameramatrix", "k"),
    "distortion_coefficients": (
        "distortioncoefficients",
        "distortioncoeffs",
        "distcoeffs",
        "distortion",
        "d",
    ),
    "projection_matrix": ("projectionmatrix", "projection", "p"),
}
_FILE_STORAGE_MARKERS = re.compile(r"\A\s*%YAML:|opencv[-_](matrix|storage)")
_OST_FIELD = re.compile(
    r"^[ \t]*([A-Za-z][A-Za-z ]*?)[ \t]*\n((?:[-+.\d \t][-+.\deE \t]*\n|\n)+)", re.MULTILINE
)
_MAX_FILE_STORAGE_NODES = 2000
_KALIBR_CAMERA = re.compile(r"cam\d+")


def parse_camera_file(text: str, rectified: bool) -> SimpleNamespace:
    """Return the fields of a sensor_msgs/CameraInfo. Raises KeyError, ValueError or TypeError."""
    if _FILE_STORAGE_MARKERS.search(text):
        content = _parse_file_storage(text)
    elif re.search(r"^[ \t]*\[image\]", text, re.MULTILINE):
        content = _parse_ost(text)
    else:  # `ros2 topic echo` ends each message with `---`
        content = _select_kalibr_camera(parse_yaml(text, first_document_only=True))
    return _create_camera_info(content, rectified)


def parse_distortion_model(name: str) -> str:
    """Return ROS's name for a distortion model that a driver or a tool names."""
    name = name.strip().lower()
    return _MODEL_ALIASES.get(name, name)


def _parse_file_storage(text: str) -> dict[str, Any]:
    """Return the top-level numbers, strings and matrices of OpenCV's YAML, XML or JSON."""
    # OpenCV's parsers recurse without a limit, and overflow the stack.
    if len(re.findall(r"[\[{<:]|-(?![\d.])", text)) > _MAX_FILE_STORAGE_NODES:
        raise ValueError(f"it has more than {_MAX_FILE_STORAGE_NODES} keys, lists and tags")
    content: dict[str, Any] = {}
    try:
        storage = cv2.FileStorage(text.lstrip(), cv2.FILE_STORAGE_READ | cv2.FILE_STORAGE_MEMORY)
        for key in storage.root().keys():  # noqa: SIM118 (a FileNode is not iterable)
            node = storage.getNode(key)
            if node.isMap() and not node.getNode("dt").empty():
                content[key] = node.mat()
            elif node.isSeq():
                content[key] = [_get_scalar(node.at(index)) for index in range(node.size())]
            else:
                content[key] = _get_scalar(node)
    except (cv2.error, SystemError) as error:  # the constructor's cv2.error arrives as a SystemError
        cause = str(error.__cause__ or error).rpartition("error: ")[2].strip()
        raise ValueError(f"OpenCV cannot parse it: {' '.join(cause.split())}") from None
    return content


def _get_scalar(node: cv2.FileNode) -> float | str:
    if node.isInt() or node.isReal():
        return node.real()
    return node.string() if node.isString() else "a map or a list"  # which fails where a number is needed


def _parse_ost(text: str) -> dict[str, Any]:
    """Return the fields of ost.txt or a .ini file: each is a line of words, then lines of numbers."""
    fields = _OST_FIELD.findall(re.sub(r"#.*", "", text) + "\n")
    content: dict[str, Any] = {key: values.split() for key, values in fields}
    if len(content) < len(fields):
        raise ValueError("it holds several cameras; keep the one that took the images")
    # The file names no model, but camera_calibration writes four coefficients only for a fisheye.
    is_fisheye = len(content.get("distortion", ())) == COEFFICIENT_COUNTS["equidistant"]
    return content | {"distortion_model": "equidistant" if is_fisheye else "plumb_bob"}


def _select_kalibr_camera(content: dict[str, Any]) -> dict[str, Any]:
    """Return the camera of a Kalibr camchain with camera_calibration's keys, and other `content` as it is."""
    names = [key for key in content if _KALIBR_CAMERA.fullmatch(key)]
    if not names:
        return content
    if len(names) > 1:
        raise ValueError(f"it holds several cameras ({', '.join(names)}); keep the one that took the images")
    camera = content[names[0]]
    if str(camera["camera_model"]).strip().lower() != "pinhole":
        raise ValueError(
            f"camera_model {camera['camera_model']!r} is not supported; calibrate as pinhole-equi"
        )
    fx, fy, cx, cy = camera["intrinsics"]
    width, height = camera["resolution"]
    return {
        "width": width,
        "height": height,
        "k": [fx, 0, cx, 0, fy, cy, 0, 0, 1],
        "d": camera.get("distortion_coeffs", []),
        "distortion_model": camera["distortion_model"],
    }


def _create_camera_info(content: dict[str, Any], rectified: bool) -> SimpleNamespace:
    fields = {re.sub(r"[\W_]", "", key.lower()): value for key, value in content.items()}

    def get_numbers(name: str, expected_count: int | None = None) -> list[float]:
        key = next((key for key in _KEYS[name] if key in fields), None)
        if key is None:
            raise KeyError(name)
        entry = fields[key]["data"] if isinstance(fields[key], dict) else fields[key]
        values = np.array(entry, float).ravel().tolist()
        if expected_count and len(values) != expected_count:
            raise ValueError(f"{name} has {len(values)} numbers, not {expected_count}")
        return values

    roi = dict(fields.get("roi") or {})
    return SimpleNamespace(
        width=int(get_numbers("image_width", 1)[0]),
        height=int(get_numbers("image_height", 1)[0]),
        k=get_numbers("camera_matrix", 9),
        d=(coefficients := get_numbers("distortion_coefficients")),
        p=get_numbers("projection_matrix", 12) if rectified else (),
        distortion_model=_get_distortion_model(fields, coefficients),
        binning_x=int(fields.get("binningx", 0)),
        binning_y=int(fields.get("binningy", 0)),
        roi=SimpleNamespace(
            **{key: int(roi.get(key, 0)) for key in ("x_offset", "y_offset", "width", "height")}
        ),
    )


def _get_distortion_model(fields: dict[str, Any], coefficients: list[float]) -> str:
    """Return the model that the file names, under any of the keys that tools use for it."""
    names = [str(fields[key]) for key in ("distortionmodel", "cameramodel") if fields.get(key)]
    if "fisheyemodel" in fields:
        names.append(
            "plumb_bob" if str(fields["fisheyemodel"]).lower() in ("0", "0.0", "false") else "fisheye"
        )
    # `pinhole` names the projection, which every supported distortion model shares.
    models = {parse_distortion_model(name) for name in names} - {"pinhole"}
    if "equidistant" in models and len(models) > 1:
        raise ValueError(f"it names two distortion models: {' and '.join(sorted(models))}")
    if not models and len(coefficients) == COEFFICIENT_COUNTS["equidistant"] and any(coefficients):
        raise ValueError(
            "four distortion coefficients may be a fisheye's or k1, k2, p1, p2: "
            "add `distortion_model: equidistant` or `distortion_model: plumb_bob`"
        )
    return max(models, default="plumb_bob")
