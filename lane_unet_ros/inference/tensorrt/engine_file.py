"""An engine file: a magic line, a line of JSON, and TensorRT's plan."""

from __future__ import annotations

import hashlib
import json
import shlex
from dataclasses import dataclass
from pathlib import Path

from lane_unet_ros.atomic import write_atomically
from lane_unet_ros.errors import LaneError
from lane_unet_ros.inference.model_file import read_bytes
from lane_unet_ros.model_spec import ModelSpec

_MAGIC = b"lane_unet_ros engine 1\n"


@dataclass(frozen=True)
class Engine:
    plan: bytes
    info: ModelSpec
    tensorrt: str  # the version and the GPU that it was built with, and runs with
    gpu: str
    source: str  # the model's file name
    max_batch: int

    def write(self, path: Path) -> None:
        header = {**vars(self), "plan": hashlib.sha256(self.plan).hexdigest(), "info": self.info.to_json()}
        write_atomically(path, _MAGIC + json.dumps(header).encode() + b"\n" + self.plan)

    @classmethod
    def read(cls, path: Path) -> Engine:
        data = read_bytes(path)
        if not data.startswith(_MAGIC):
            raise LaneError(f"{path} is not an engine of this release; `lane-unet-train engine` builds one")
        line, _, plan = data[len(_MAGIC) :].partition(b"\n")
        try:
            header = json.loads(line)
            if header["plan"] == hashlib.sha256(plan).hexdigest():
                return cls(**{**header, "plan": plan, "info": ModelSpec.from_json(header["info"], path)})
        except (ValueError, KeyError, TypeError):
            pass
        raise LaneError(f"the engine {path} is damaged; `lane-unet-train engine` builds it again")

    def check_compatibility(self, path: Path, tensorrt: str, gpu: str) -> None:
        if (self.tensorrt, self.gpu) != (tensorrt, gpu):
            command = [
                "lane-unet-train",
                "engine",
                self.source,
                "--precision",
                self.info.precision,
                "--out",
                str(path),
            ]
            raise LaneError(
                f"{path} was built with {self.tensorrt} for {self.gpu}, but this is {tensorrt} on {gpu}; "
                f"rebuild it here: {shlex.join(command)}"
            )


def is_engine(path: Path) -> bool:
    return path.suffix.lower() in (".engine", ".plan", ".trt")
