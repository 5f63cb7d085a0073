"""What the architectures share."""

from __future__ import annotations

from typing import NamedTuple, cast

from torch import Tensor, nn

from lane_unet_ros.model_spec import InputLayout


class NetworkLogits(NamedTuple):
    """Logits on the network's grid of R rows and C columns. A network may lack the last three."""

    slots: Tensor  # (B, 4, R, C): a softmax along each row, against a logit of 0 for "absent"
    mask: Tensor  # (B, 1, R, C): any lane line
    attributes: tuple[Tensor, ...] = ()  # (B, 1, R, C) for dashed and for yellow
    paint: Tensor | None = None  # (B, 1, R, C): visible paint within a cell to either side
    road: Tensor | None = None  # (B, 2, R / 2, C / 2): drivable and roadside, against an obstacle's 0


class Target(NamedTuple):
    """Four lines on R rows, and the class map."""

    columns: Tensor  # (B, 4, R) as a fraction of the width; NaN where the line is absent
    probabilities: Tensor  # (B, 4) that each line exists
    attributes: Tensor  # (B, 4, 2) dashed and yellow: 1, 0, or -1 for unknown
    classes: Tensor  # (B, 1, H / 2, W / 2)


class LaneNetwork(nn.Module):
    layout: InputLayout
    row_stride: int  # input rows to one row of the target
    encoder: nn.Module
    max_muon_size = 1000  # of a weight matrix's sides: larger ones cost more to orthogonalize than they gain
    is_exportable = True

    def get_pretrained_names(self) -> set[str]:
        """Return the names of the weights that are downloaded, and in no checkpoint."""
        return {name for name, each in self.named_parameters() if not each.requires_grad}

    def predict_lines(self, image: Tensor) -> NetworkLogits:
        """Like calling the network, but it may leave out `road`."""
        return cast(NetworkLogits, self(image))

    def compute_lane_loss(self, logits: NetworkLogits, target: Target) -> Tensor:
        """Return (B,) losses."""
        raise NotImplementedError

    def load_backbone(self) -> None:
        """Download the pretrained weights that a new network starts from, if it has any."""

    def clamp_weights(self) -> None:
        """After each step of training, bound the weights to what INT8 can hold."""

    def equalize_channels(self) -> None:
        """Rescale channels to suit one INT8 scale for each tensor. The outputs stay the same."""


def create_conv_bn_relu(
    inputs: int, outputs: int, size: int = 3, stride: int = 1, dilation: int = 1
) -> nn.Sequential:
    padding = 0 if size == stride else size // 2 * dilation
    conv = nn.Conv2d(inputs, outputs, size, stride, padding, dilation, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


class Residual(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int, dilation: int = 1) -> None:
        super().__init__()
        self.body = nn.Sequential(
            create_conv_bn_relu(inputs, outputs, 3, stride, dilation),
            create_conv_bn_relu(outputs, outputs)[:2],
        )
        self.shortcut = create_conv_bn_relu(inputs, outputs, 1, stride)[:2] if stride > 1 else nn.Identity()

    def forward(self, features: Tensor) -> Tensor:
        return nn.functional.relu(self.body(features) + self.shortcut(features))
