"""The mount from `/tf_static` and `/tf`, under the `mount.*` settings that the user gave."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import asdict
from typing import Any

from lane_unet_ros.errors import LaneError
from lane_unet_ros.geometry.mount import Mount
from lane_unet_ros.geometry.transforms import TransformTree
from lane_unet_ros.settings import SCHEMA, Settings, make_settings

# A new mount resets the tracks, so a smaller change on /tf, such as the suspension's, is not followed.
_MIN_ROTATION_DEG, _MIN_TRANSLATION_HEIGHTS = 1.0, 0.05


class MountSource:
    def __init__(self) -> None:
        self.warning = ""  # why TF is not used
        self.is_outdated = True  # whether transforms have come since `merge_mount`
        self.needs_dynamic_transforms = False
        self._static_tree, self._full_tree = TransformTree(), TransformTree()
        self._dynamic_mount: Mount | None = None

    def add_transforms(self, message: Any, is_static: bool) -> None:
        self._full_tree.add_transforms(message)
        if is_static:
            self._static_tree.add_transforms(message)
        self.is_outdated |= is_static or self.needs_dynamic_transforms

    def merge_mount(self, settings: Settings, given_names: Collection[str], camera_frame: str) -> Settings:
        """Return `settings` with TF's value for each `mount.*` at its default and not in `given_names`.

        Settings that give metres without TF, through a height, are returned as they are.
        """
        self.warning, self.is_outdated, self.needs_dynamic_transforms = "", False, False
        has_learned_height = settings["lane_width"] and settings["mount.pitch_deg"] is not None
        if not camera_frame or settings["mount.height"] is not None or has_learned_height:
            return settings
        if not (mount := self._find_mount(settings, camera_frame)):
            return settings
        from_tf = {
            name: value
            for field, value in asdict(mount).items()
            if settings[name := f"mount.{field}"] is None
            or (settings[name] == SCHEMA[name].default and name not in given_names)
        }
        try:
            return make_settings(settings | from_tf)
        except LaneError as error:
            self.warning = (
                f"the transform from vehicle_frame {settings['vehicle_frame']} to {camera_frame} "
                f"is not used: {error}"
            )
            return settings

    def _find_mount(self, settings: Settings, camera_frame: str) -> Mount | None:
        query = settings["vehicle_frame"], camera_frame, settings["ground_z"]
        if mount := self._static_tree.compute_mount(*query):
            return mount
        self.needs_dynamic_transforms = True
        mount = self._full_tree.compute_mount(*query)
        if not (mount and self._dynamic_mount and _is_close(mount, self._dynamic_mount)):
            self._dynamic_mount = mount
        if not mount and not settings["lane_width"]:
            self.warning = self._describe_missing_chain(settings["vehicle_frame"], camera_frame)
        return self._dynamic_mount

    def _describe_missing_chain(self, vehicle_frame: str, camera_frame: str) -> str:
        # Another frame is not taken in its stead: its height above the road is unknown.
        if ancestors := self._full_tree.get_ancestors(camera_frame)[1:]:
            candidate = next((frame for frame in ancestors if "base" in frame), ancestors[-1])
            return (
                f"TF has {camera_frame} under {candidate}, and no chain to vehicle_frame {vehicle_frame}: "
                f"set vehicle_frame to {candidate}, and ground_z to the road's height in it"
            )
        if self._full_tree.has_frame(vehicle_frame):
            return (
                f"TF has no chain from vehicle_frame {vehicle_frame} to the images' frame_id {camera_frame}"
            )
        return ""


def _is_close(mount: Mount, reference: Mount) -> bool:
    return all(
        abs(value - getattr(reference, name))
        < (_MIN_ROTATION_DEG if name.endswith("_deg") else _MIN_TRANSLATION_HEIGHTS * abs(reference.height))
        for name, value in asdict(mount).items()
    )
