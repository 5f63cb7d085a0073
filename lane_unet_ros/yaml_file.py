"""Small YAML files, within stated limits."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

import yaml

from lane_unet_ros.errors import LaneError

MAX_BYTES = 256 * 1024
MAX_DEPTH = 16


class _Loader(yaml.BaseLoader):
    """Leaves every scalar as text for its reader to type: PyYAML would misread `1e-3` and `010`."""

    depth = 0

    def compose_node(self, parent: Any, index: Any) -> Any:
        self.depth += 1
        if self.depth > MAX_DEPTH:
            raise yaml.YAMLError(f"it is nested more than {MAX_DEPTH} deep")
        if self.check_event(yaml.AliasEvent):
            raise yaml.YAMLError("it uses an alias, which ROS does not read either")
        node = super().compose_node(parent, index)
        self.depth -= 1
        return node

    def construct_mapping(self, node: Any, deep: bool = False) -> Any:
        mapping = super().construct_mapping(node, deep)
        if len(mapping) < len(node.value):
            names = [key.value for key, _ in node.value]
            raise yaml.YAMLError(f"{max(names, key=names.count)} is given twice")
        return mapping


def read_text(path: Path, description: str) -> str:
    """Return the text of a small file. `description` names the file in errors."""
    if not path.is_file():
        raise LaneError(f"the {description} {path} does not exist")
    if path.stat().st_size > MAX_BYTES:
        raise LaneError(f"the {description} {path} is larger than {MAX_BYTES >> 10} KiB")
    return path.read_text(json.detect_encoding(path.read_bytes()), errors="replace")


def parse_yaml(text: str, first_document_only: bool = False) -> dict[str, Any]:
    """Return a mapping of strings, lists and mappings. Raises ValueError."""
    try:
        content = (
            next(yaml.load_all(text, _Loader), None) if first_document_only else yaml.load(text, _Loader)
        )
    except yaml.YAMLError as error:
        raise ValueError(" ".join(str(error).split())) from None
    if not isinstance(content, dict):
        raise ValueError("it holds no `name: value` lines")
    return content


def read_yaml(path: Path, description: str) -> dict[str, Any]:
    """Return the mapping in a YAML file. `description` names the file in errors."""
    text = read_text(path, description)
    try:
        return parse_yaml(text)
    except ValueError as error:
        raise LaneError(f"the {description} {path} cannot be read: {error}") from None
