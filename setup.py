"""For pip. colcon builds this package with CMake instead."""

import setuptools

# Ubuntu 22.04's pip builds with its own setuptools, which would install an empty UNKNOWN-0.0.0.
if int(setuptools.__version__.split(".")[0]) < 61:
    raise SystemExit(
        "lane_unet_ros needs setuptools 61: use a virtual environment, or scripts/install for ROS"
    )

setuptools.setup()
