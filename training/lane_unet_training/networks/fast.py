"""The shipped U-Net: Conv-BN-ReLU with added skips, so that all of it runs in INT8."""

from __future__ import annotations

import torch
from torch import Tensor, nn
from torch.nn import functional

from lane_unet_ros.model_spec import ROBOT_CROP_TOP, InputLayout
from lane_unet_training.networks.base import LaneNetwork, NetworkLogits, Residual, Target, create_conv_bn_relu
from lane_unet_training.networks.losses import compute_dense_lane_loss
from lane_unet_training.networks.road_heads import DeepRoadHead, ShallowRoadHead

_INITIAL_BIASES = (-4.5, -4.5, -4.5, -4.5, -3.0, 0.0, 0.0, -3.0)  # lines are rare
_MAX_STEM_BIAS_STDS = 2.5
_MAX_STEM_BIAS = 7.0  # about the range of its other channels


class Context(nn.Module):
    """Mixes the whole image at the bottleneck, so that all rows agree on which line is which."""

    def __init__(
        self, channels: int, layout: InputLayout, squeezed_channels: int = 16, hidden: int = 192
    ) -> None:
        super().__init__()
        self.grid, self.squeezed_channels = (layout.height // 32, layout.width // 32), squeezed_channels
        flat = squeezed_channels * self.grid[0] * self.grid[1]
        self.squeeze = create_conv_bn_relu(channels, squeezed_channels, 1)
        self.mix = nn.Sequential(nn.Conv2d(flat, hidden, 1), nn.ReLU(), nn.Conv2d(hidden, flat, 1), nn.ReLU())
        self.expand = create_conv_bn_relu(squeezed_channels, channels, 1)

    def forward(self, features: Tensor) -> Tensor:
        size = tuple(map(int, features.shape[2:]))
        squeezed = self.squeeze(features)
        if size != self.grid:  # the low-resolution stage of training
            squeezed = functional.interpolate(squeezed, self.grid, mode="bilinear")
        flat = squeezed.reshape(-1, self.squeezed_channels * self.grid[0] * self.grid[1], 1, 1)
        mixed = self.mix(flat).reshape(-1, self.squeezed_channels, *self.grid)
        if size != self.grid:
            mixed = functional.interpolate(mixed, size, mode="bilinear")
        return features + self.expand(mixed.contiguous(memory_format=torch.channels_last))


class FastUNet(LaneNetwork):
    layout = InputLayout.create(512, 192, crop_top=0.2)
    row_stride = 4
    widths: tuple[int, ...] = (16, 32, 64, 96)  # at strides 4, 8, 16 and 32
    decoder_widths: tuple[int, ...] = (16, 32, 64)

    def __init__(
        self,
        reach: bool = True,
        surface: bool = True,
        width_factor: int = 1,
        profile: str = "road",
        deep_road: bool = True,
    ) -> None:
        """`reach` adds the dilated block, and `surface` the heads for visible paint and the drivable area."""
        super().__init__()
        self.widths = tuple(width_factor * width for width in self.widths)
        self.decoder_widths = tuple(width_factor * width for width in self.decoder_widths)
        self.max_muon_size *= width_factor
        if profile == "robot":
            self.layout = InputLayout.create(self.layout.width, self.layout.height, ROBOT_CROP_TOP, profile)
        self.encoder = self.create_encoder()
        # Each step up narrows to the skip's width, adds the skip, and refines.
        sources = (self.widths[-1], *self.decoder_widths[:0:-1])
        skips = self.widths[-2::-1]
        self.narrow = nn.ModuleList(create_conv_bn_relu(a, b, 1) for a, b in zip(sources, skips, strict=True))
        self.refine = nn.ModuleList(
            create_conv_bn_relu(a, b) for a, b in zip(skips, self.decoder_widths[::-1], strict=True)
        )
        if reach:  # a dilated block, at first the identity, carries a line across the gaps in its paint
            block = Residual(self.decoder_widths[-1], self.decoder_widths[-1], 1, dilation=2)
            nn.init.zeros_(block.get_parameter("body.1.1.weight"))
            self.refine[0].add_module("3", block)
        self.head = create_head(self.decoder_widths[0], has_paint=surface)
        road_head = DeepRoadHead if deep_road else ShallowRoadHead
        self.road_head: nn.Module | None = road_head(*self.widths[1:3]) if surface else None

    def create_encoder(self) -> nn.ModuleList:
        a, b, c, d = self.widths
        block = create_conv_bn_relu
        return nn.ModuleList(
            [
                block(3, a, 4, 4),
                nn.Sequential(block(a, b, 3, 2), block(b, b)),
                nn.Sequential(block(b, c, 3, 2), block(c, c)),
                nn.Sequential(block(c, d, 3, 2), block(d, d), Context(d, self.layout), block(d, d)),
            ]
        )

    @torch.no_grad()
    def clamp_weights(self) -> None:
        """Left free, the stem's brightness channel grows an offset that marks the padding at the
        image's border. Its range would round faint paint away."""
        stem = self.encoder.get_submodule("0.1")
        assert isinstance(stem, nn.BatchNorm2d)
        stem.bias.clamp_(max=_MAX_STEM_BIAS_STDS * stem.weight.abs())

    @torch.no_grad()
    def equalize_channels(self) -> None:
        """Scale down any of the stem's channels whose offset is past the others' range."""
        stem, reader = self.encoder.get_submodule("0.1"), self.encoder.get_submodule("1.0.0")
        assert isinstance(stem, nn.BatchNorm2d) and isinstance(reader, nn.Conv2d)
        gain = _MAX_STEM_BIAS / stem.bias.clamp(min=_MAX_STEM_BIAS)
        # The skip is added to the last narrowing, so that and its reader follow.
        for parameter in (*stem.parameters(), *self.narrow[-1].get_submodule("1").parameters()):
            parameter.mul_(gain)
        for weight in (reader.weight, self.refine[-1].get_parameter("0.weight")):
            weight.div_(gain[:, None, None])

    def forward(self, image: Tensor) -> NetworkLogits:
        lane_features, road_features = self.extract_features(image)
        road = None if self.road_head is None else self.road_head(*road_features)
        return split_head_logits(self.head(lane_features), road)

    def predict_lines(self, image: Tensor) -> NetworkLogits:
        return split_head_logits(self.head(self.extract_features(image, has_road=False)[0]), None)

    def extract_features(self, image: Tensor, has_road: bool = True) -> tuple[Tensor, list[Tensor]]:
        """Return the input of `head`, and the inputs of `road_head` if `has_road`."""
        # The stem's batch norm absorbs the scale; the zero mean speeds up its learning.
        features, skips = image - 128, []
        for stage in self.encoder.children():
            features = stage(features)
            skips.append(features)
        decoded = []
        for narrow, refine, skip in zip(self.narrow, self.refine, skips[-2::-1], strict=True):
            decoded.append(
                features := refine(functional.interpolate(narrow(features), scale_factor=2.0) + skip)
            )
        return features, [skips[1], skips[2], decoded[0]] if has_road else []

    def compute_lane_loss(self, logits: NetworkLogits, target: Target) -> Tensor:
        return compute_dense_lane_loss(logits, target)


def create_head(channels: int, has_paint: bool) -> nn.Conv2d:
    """Return the layer whose channels are the four slots, the mask, dashed, yellow and visible paint."""
    head = nn.Conv2d(channels, len(_INITIAL_BIASES) - (not has_paint), 1)
    head.bias = nn.Parameter(torch.tensor(_INITIAL_BIASES[: head.out_channels]))
    return head


def split_head_logits(logits: Tensor, road: Tensor | None) -> NetworkLogits:
    # The split is on the flat tensor: OpenVINO is slow to split the channels of a channels-last one.
    channel_count, row_count, column_count = map(int, logits.shape[1:])
    counts, cell_count = (4, *[1] * (channel_count - 4)), row_count * column_count
    parts = logits.float().reshape(-1, channel_count * cell_count).split([n * cell_count for n in counts], 1)
    slots, mask, dashed, yellow, *paint = (
        part.reshape(-1, count, row_count, column_count) for count, part in zip(counts, parts, strict=True)
    )
    if road is None:
        return NetworkLogits(slots, mask, (dashed, yellow))
    return NetworkLogits(slots, mask, (dashed, yellow), paint[0], road.float())
