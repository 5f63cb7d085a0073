"""Finds TensorRT, and forwards its log."""

from __future__ import annotations

import importlib
import importlib.util
import logging
from functools import cache
from typing import Any

from lane_unet_ros.errors import LaneError

_log = logging.getLogger("lane_unet_ros.tensorrt")
_RTX_MODULE = "tensorrt_rtx"


def find_installed_module() -> str | None:
    # A mere directory of that name, such as one for engines, is found too, but has no origin.
    specs = map(importlib.util.find_spec, ("tensorrt", _RTX_MODULE))
    return next((spec.name for spec in specs if spec and spec.origin), None)


@cache
def load_tensorrt() -> Any:
    """Return the module `tensorrt`, or `tensorrt_rtx`, which has the same interface."""
    if (name := find_installed_module()) is None:
        raise LaneError("TensorRT is not installed")
    try:
        trt = importlib.import_module(name)
    except (ImportError, OSError) as error:
        raise LaneError(f"TensorRT cannot be loaded: {error}") from None
    if name == "tensorrt" and int(trt.__version__.split(".")[0]) < 10:
        raise LaneError(f"TensorRT {trt.__version__} is too old; 10.3 or newer is needed")
    return trt


def is_rtx() -> bool:
    return bool(load_tensorrt().__name__ == _RTX_MODULE)


def get_version() -> str:
    trt = load_tensorrt()
    return f"{trt.__name__} {trt.__version__}"


@cache
def get_logger() -> Any:
    """TensorRT takes one logger for the life of the process. `last_error` explains a failed call."""
    trt = load_tensorrt()

    class Logger(trt.ILogger):  # type: ignore[name-defined]
        last_error = "it gave no reason"

        def log(self, severity: Any, text: str) -> None:
            is_error = severity in (trt.ILogger.Severity.INTERNAL_ERROR, trt.ILogger.Severity.ERROR)
            if is_error:
                self.last_error = " ".join(text.split())
            # An error is a warning here: if it is fatal, `require` raises it.
            if is_error or severity == trt.ILogger.Severity.WARNING:
                _log.warning("TensorRT: %s", " ".join(text.split()))
            else:
                _log.debug("%s", text)

    return Logger()


def require(result: Any, action: str) -> Any:
    """TensorRT reports failure by returning None or False."""
    if result is None or result is False:
        raise LaneError(f"TensorRT cannot {action}: {get_logger().last_error}")
    return result
