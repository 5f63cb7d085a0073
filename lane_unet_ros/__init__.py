"""Lane detection with an INT8 U-Net: camera frames in, polylines and curves in metres out."""

from importlib import import_module
from pkgutil import extend_path
from typing import TYPE_CHECKING, Any

# colcon generates `lane_unet_ros.msg` in another directory, which a checkout or a pip copy would hide.
__path__ = extend_path(__path__, __name__)

__all__ = ["Calibration", "Camera", "Curve", "Ego", "Lane", "LaneDetector", "LaneError", "Motion", "Result"]

# Names are imported on first use, so that a consumer of `lane_unet_ros.msg` needs neither OpenCV nor ONNX.
# Those that are not listed here are in `result`.
_MODULES = {
    "Camera": "geometry.camera",
    "LaneDetector": "detector",
    "LaneError": "errors",
    "Motion": "geometry.motion",
}

if TYPE_CHECKING:
    from lane_unet_ros.detector import LaneDetector
    from lane_unet_ros.errors import LaneError
    from lane_unet_ros.geometry.camera import Camera
    from lane_unet_ros.geometry.motion import Motion
    from lane_unet_ros.result import Calibration, Curve, Ego, Lane, Result
else:

    def __getattr__(name: str) -> Any:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_MODULES.get(name, 'result')}"), name)

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
