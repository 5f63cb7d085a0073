"""A Fast DDS profile for the node alone, with which large images arrive from an unconfigured driver.

A publisher's default shared-memory segment, 512 KiB, holds only part of an image, and the subscriber cannot
enlarge it. The subscriber does own its UDP receive buffer. So the node's readers announce a UDP locator only,
where the kernel allows a buffer that holds a frame. Its writers keep a large shared-memory segment.
"""

from __future__ import annotations

import os
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from ament_index_python import get_package_share_directory

_PROFILE_VARIABLES = ("FASTRTPS_DEFAULT_PROFILES_FILE", "FASTDDS_DEFAULT_PROFILES_FILE")
# With any of these set, the user has configured the transport.
_USER_VARIABLES = (*_PROFILE_VARIABLES, "FASTDDS_BUILTIN_TRANSPORTS", "ROS_DISCOVERY_SERVER")
_MIN_RECEIVE_BUFFER_BYTES = 4 * 2**20  # the kernel doubles it, so that it holds a 1080p BGR frame
_RECEIVE_BUFFER_BYTES = 32 * 2**20
_LOOPBACK_ONLY = "<interfaceWhiteList><address>127.0.0.1</address></interfaceWhiteList>"
# rmw asks for a unique network flow for its graph topic, which Fast DDS refuses to a reader with locators.
_UDP_READERS = """
  <data_reader profile_name="udp" is_default_profile="true">
    <unicastLocatorList><locator><udpv4/></locator></unicastLocatorList>
  </data_reader>
  <data_reader profile_name="ros_discovery_info"><userDefinedID>-1</userDefinedID></data_reader>
"""


def read_receive_buffer_limit() -> int:
    """Return `net.core.rmem_max` in bytes, or 0 where it is hidden, as in some containers."""
    try:
        return int(Path("/proc/sys/net/core/rmem_max").read_text())
    except OSError:
        return 0


def get_kernel_limit_hint(frame_bytes: int, limit_bytes: int) -> str:
    """Return the advice for lost frames if the kernel's limit can be their cause, and else ""."""
    if limit_bytes >= max(frame_bytes, _MIN_RECEIVE_BUFFER_BYTES):
        return ""
    return (
        f"the kernel limits the receive buffer to {limit_bytes} bytes: "
        f"run `sudo sysctl -w net.core.rmem_max={_RECEIVE_BUFFER_BYTES}` and restart the node"
    )


def build_profile(environment: Mapping[str, str], limit_bytes: int) -> str | None:
    """Return the profile's XML, or None if the user has configured the transport or turned discovery off."""
    discovery_range = environment.get("ROS_AUTOMATIC_DISCOVERY_RANGE") or "SUBNET"
    if (
        any(environment.get(name) for name in _USER_VARIABLES)
        or discovery_range not in ("SUBNET", "LOCALHOST")
        or any(Path().glob("DEFAULT_FAST*_PROFILES.xml"))
    ):
        return None
    is_local = environment.get("ROS_LOCALHOST_ONLY") == "1" or (
        discovery_range == "LOCALHOST" and not environment.get("ROS_STATIC_PEERS")
    )
    profile = Path(get_package_share_directory("lane_unet_ros"), "config", "fastdds.xml").read_text()
    udp_options = _LOOPBACK_ONLY if is_local else ""
    if limit_bytes >= _MIN_RECEIVE_BUFFER_BYTES:
        udp_options += f"<receiveBufferSize>{min(limit_bytes, _RECEIVE_BUFFER_BYTES)}</receiveBufferSize>"
        profile = profile.replace("</profiles>", f"{_UDP_READERS}</profiles>")
    return profile.replace("<!-- interfaces -->", udp_options)


@contextmanager
def use_image_profile() -> Iterator[None]:
    """Apply the profile to the process's first node, which must be created within this context."""
    if not (profile := build_profile(os.environ, read_receive_buffer_limit())):
        yield
        return
    # Fast DDS 3, from Kilted on, has renamed the variable and its library.
    prefix = Path(get_package_share_directory("rclpy")).parents[1]
    variable = _PROFILE_VARIABLES[any(prefix.glob("lib*/libfastdds.so*"))]
    with tempfile.NamedTemporaryFile("w", suffix=".xml") as file:
        file.write(profile)
        file.flush()
        os.environ[variable] = file.name
        try:
            yield
        finally:
            del os.environ[variable]
