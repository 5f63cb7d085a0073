"""Pretrained backbones, from the Hugging Face Hub."""

from __future__ import annotations

from torch import Tensor

from lane_unet_ros.errors import LaneError


def download_weights(repository: str) -> dict[str, Tensor]:
    from huggingface_hub import hf_hub_download
    from safetensors.torch import load_file

    try:
        return dict(load_file(hf_hub_download(repository, "model.safetensors")))
    except OSError as error:
        raise LaneError(f"cannot download {repository}: {str(error).splitlines()[0]}") from None
