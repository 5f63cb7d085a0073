"""The entry point of `lane-unet-train`. Commands import on demand: `engine` must run without torch."""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import Any

from lane_unet_ros import LaneError
from lane_unet_ros.cli import shell
from lane_unet_ros.process import tune_for_frames
from lane_unet_training.recipe import Recipe


def _run_label(args: argparse.Namespace) -> None:
    from lane_unet_training.labelling.label import label_input

    print(label_input(args.input, args.out, args.model, args.every, args.fps, args.topic, args.keep_doubtful))


def _run_fit(args: argparse.Namespace) -> None:
    from lane_unet_training.fit import fit_network

    options = {name: True for name in ("transposed", "excite") if getattr(args, name)}
    if options and args.architecture != "classic":
        raise LaneError("--transposed and --excite are for --architecture classic")
    tune_for_frames()
    if args.profile and not args.resume:
        args.weights = _write_initial_checkpoint(args.weights, args.profile, args.out)
    fit_network(_create_recipe(args, options=options), args.out, args.weights, args.resume, args.workers)


def _run_fit_road(args: argparse.Namespace) -> None:
    from lane_unet_training.fit_road import fit_road_head

    shell.check_outputs([args.out], [args.weights])
    tune_for_frames()
    fit_road_head(
        _create_recipe(args, optimizer="muon"), args.weights, args.teacher, args.reuse, args.out, args.workers
    )


def _create_recipe(args: argparse.Namespace, **fields: Any) -> Recipe:
    return Recipe(
        **{name: value for name, value in vars(args).items() if name in Recipe.__annotations__}, **fields
    )


def _write_initial_checkpoint(weights: Path | None, profile: str, output_directory: Path) -> Path:
    """Return the path of a copy of the checkpoint `weights` that declares the views of `profile`."""
    from lane_unet_training.checkpoint import load_checkpoint, save_checkpoint

    content = load_checkpoint(weights)[1] if weights else {}
    if content.get("architecture") not in ("fast", "wide"):
        raise LaneError("--profile needs --weights, naming a `fast` or `wide` checkpoint to fine-tune")
    output_directory.mkdir(parents=True, exist_ok=True)
    path = output_directory / "initial.pt"
    save_checkpoint(path, content | {"options": content["options"] | {"profile": profile}})
    return path


def _run_export(args: argparse.Namespace) -> None:
    from lane_unet_training.export import export_model

    shell.check_outputs([args.out], [args.checkpoint])
    print(f"Wrote {args.out}; it differs from PyTorch by {export_model(args.checkpoint, args.out):.1e}")


def _run_quantize(args: argparse.Namespace) -> None:
    from lane_unet_training.data.sources import load_sources
    from lane_unet_training.quantize import quantize_model

    shell.check_outputs([args.out, args.out.with_suffix(".cache")], [args.model])
    if args.fine_tune and args.model.suffix.lower() == ".onnx":
        raise LaneError("--fine-tune needs the checkpoint, not the exported model")
    quantize_model(
        args.model,
        load_sources(args.data, args.split),
        args.out,
        args.frames,
        args.keep_float,
        args.fine_tune,
        args.sensitivity,
        args.workers,
    )
    print(f"Wrote {args.out} and TensorRT's calibration cache {args.out.with_suffix('.cache')}")


def _run_engine(args: argparse.Namespace) -> None:
    from lane_unet_ros.atomic import write_atomically
    from lane_unet_ros.inference.model_file import SHIPPED_FLOAT_MODEL, SHIPPED_GPU_MODEL, read_model
    from lane_unet_ros.inference.tensorrt.builder import build_engine, calibrate
    from lane_unet_ros.inference.tensorrt.cache import get_timing_cache_path
    from lane_unet_ros.inference.tensorrt.engine_file import is_engine
    from lane_unet_ros.settings import SCHEMA

    model = args.model or (
        SHIPPED_FLOAT_MODEL if args.cache or args.precision in ("fp16", "fp32") else SHIPPED_GPU_MODEL
    )
    if not is_engine(args.out):
        raise LaneError("--out must end in .engine, which is how the detector knows one")
    if not args.batch[0] == 1 <= args.batch[1] <= args.batch[2]:
        raise LaneError("--batch takes 1, then the usual and the largest batch")
    shell.check_outputs([args.out, args.timing_cache], [model, args.cache])
    if args.calibrate:
        from lane_unet_training.data.calibration_frames import select_calibration_views
        from lane_unet_training.data.sources import load_sources

        if not args.cache or args.cache.exists():
            raise LaneError("--calibrate needs --cache, naming a new file")
        views = select_calibration_views(
            load_sources(args.calibrate, Recipe.split), read_model(model)[1].layout
        )
        write_atomically(args.cache, calibrate(model, views))
    timings = args.timing_cache
    if not (timings or args.compute_capability):
        timings = get_timing_cache_path(Path(SCHEMA["tensorrt.engine_cache"].default).expanduser())
    engine = build_engine(
        model, args.precision, tuple(args.batch), args.cache, timings, args.compute_capability
    )
    engine.write(args.out)
    print(f"Wrote {args.out}: {engine.info.precision}, {engine.tensorrt}, {engine.gpu}")


def _run_compare(args: argparse.Namespace) -> None:
    from lane_unet_training.compare import compare_models

    print(compare_models(args.models, args.data))


def _parse_split(text: str) -> tuple[float, ...]:
    parts = tuple(map(float, text.split(":")))
    if len(parts) != 3 or not min(parts) >= 0 or not parts[0]:
        raise ValueError(text)
    return parts


def _parse_fraction(text: str) -> float:
    if not 0 <= float(text) <= 1:
        raise ValueError(text)
    return float(text)


def _add_data_options(command: argparse.ArgumentParser) -> None:
    command.add_argument("--workers", type=int, default=2, help="processes that decode frames")
    command.add_argument(
        "--data",
        nargs="+",
        required=True,
        metavar="PATH[@WEIGHT]",
        help="labelled directories or label files",
    )
    command.add_argument(
        "--split",
        type=_parse_split,
        default=Recipe.split,
        metavar="7:2:1",
        help="train:validation:test, by clip",
    )


def _add_schedule_options(command: argparse.ArgumentParser) -> None:
    count = shell.make_positive_parser(int)
    command.add_argument("--steps", type=count, default=Recipe.steps)
    command.add_argument("--batch", type=count, default=Recipe.batch, help="samples a step in each process")
    command.add_argument("--lr", type=shell.make_positive_parser(float), default=Recipe.lr)
    command.add_argument("--validate-every", type=count, default=Recipe.validate_every, metavar="STEPS")
    command.add_argument("--seed", type=int, default=Recipe.seed)


def main(argv: list[str] | None = None) -> int:
    parser = shell.Parser(
        prog="lane-unet-train", description="Make the models and engines that lane_unet_ros loads."
    )
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    count = shell.make_positive_parser(int)

    command = commands.add_parser("label", help="label a recording with a model")
    command.add_argument(
        "input", type=Path, help="a directory of images, a video, a bag, or a labelled set to complete"
    )
    command.add_argument("--out", type=Path, required=True, metavar="DIRECTORY")
    command.add_argument(
        "--model",
        type=Path,
        default="fast",
        metavar="FILE",
        help="a checkpoint or an ONNX model; by default the shipped one",
    )
    command.add_argument(
        "--keep-doubtful",
        action="store_true",
        help="train on doubtful lines as soft labels, with no correction",
    )
    command.add_argument("--every", type=count, default=1, metavar="N", help="take every Nth frame")
    shell.add_recording_options(command)
    command.set_defaults(run=_run_label)

    command = commands.add_parser("fit", help="train a network")
    _add_data_options(command)
    command.add_argument("--out", type=Path, required=True, metavar="DIRECTORY")
    command.add_argument(
        "--architecture",
        choices=("fast", "wide", "classic", "rowwise", "teacher", "dino"),
        default=Recipe.architecture,
    )
    command.add_argument(
        "--transposed", action="store_true", help="classic: transposed convolutions, not bilinear"
    )
    command.add_argument("--excite", action="store_true", help="classic: squeeze-and-excitation")
    command.add_argument(
        "--weights",
        type=Path,
        metavar="FILE",
        help="start from this checkpoint, or `fast` for the shipped one",
    )
    command.add_argument(
        "--profile", choices=("road", "robot"), help="the views to train for; by default those of --weights"
    )
    command.add_argument("--resume", action="store_true", help="go on from last.pt in --out")
    _add_schedule_options(command)
    command.add_argument(
        "--minutes", type=shell.make_positive_parser(float), help="stop after this long, if before --steps"
    )
    command.add_argument("--optimizer", choices=("adamw", "muon"), default=Recipe.optimizer)
    command.add_argument(
        "--low-resolution",
        type=_parse_fraction,
        default=Recipe.low_resolution,
        metavar="FRACTION",
        help="of the steps, first",
    )
    command.add_argument(
        "--frozen",
        type=_parse_fraction,
        default=Recipe.frozen,
        metavar="FRACTION",
        help="of the steps, last, with a frozen encoder",
    )
    command.add_argument(
        "--bfloat16", action="store_true", help="mixed precision on a CPU that has it; CUDA always uses it"
    )
    command.set_defaults(run=_run_fit)

    command = commands.add_parser(
        "fit-road", help="train the drivable area alone; the lines stay as they are"
    )
    _add_data_options(command)
    command.add_argument("--out", type=Path, required=True, metavar="FILE.pt")
    command.add_argument(
        "--weights", type=Path, default="fast", metavar="FILE", help="by default the shipped checkpoint"
    )
    command.add_argument(
        "--teacher", action="store_true", help="add DINOv2's features: slow and accurate, for `label --model`"
    )
    command.add_argument(
        "--reuse", type=count, default=6, metavar="N", help="how often each view is trained on"
    )
    _add_schedule_options(command)
    command.set_defaults(run=_run_fit_road)

    command = commands.add_parser("export", help="write a checkpoint as a float ONNX model")
    command.add_argument("checkpoint", type=Path)
    command.add_argument("--out", type=Path, required=True, metavar="FILE.onnx")
    command.set_defaults(run=_run_export)

    command = commands.add_parser("quantize", help="write an INT8 model and TensorRT's calibration cache")
    command.add_argument("model", type=Path, help="a float ONNX model or a checkpoint")
    _add_data_options(command)
    command.add_argument("--out", type=Path, required=True, metavar="FILE.onnx")
    command.add_argument(
        "--frames", type=count, default=256, metavar="N", help="training frames to calibrate on"
    )
    command.add_argument("--sensitivity", action="store_true", help="print what INT8 costs in each layer")
    command.add_argument(
        "--keep-float", nargs="+", default=[], metavar="LAYER", help="layers of that table to leave in FP32"
    )
    command.add_argument("--fine-tune", type=count, metavar="STEPS", help="quantization-aware training")
    command.set_defaults(run=_run_quantize)

    command = commands.add_parser("engine", help="build a TensorRT engine")
    command.add_argument("model", type=Path, nargs="?", help="an ONNX model; by default the shipped one")
    command.add_argument("--out", type=Path, required=True, metavar="FILE.engine")
    command.add_argument("--precision", choices=("int8", "fp16", "fp32"), help="by default the model's own")
    command.add_argument("--batch", type=count, nargs=3, default=(1, 4, 8), metavar=("1", "OPTIMUM", "MAX"))
    command.add_argument("--timing-cache", type=Path, metavar="FILE")
    command.add_argument(
        "--cache",
        type=Path,
        metavar="FILE",
        help="TensorRT 10: INT8 from a float model and this calibration cache",
    )
    command.add_argument(
        "--calibrate",
        nargs="+",
        metavar="PATH",
        help="TensorRT 10: first make --cache from these labelled frames",
    )
    command.add_argument(
        "--compute-capability",
        type=count,
        metavar="86",
        help="TensorRT-RTX: build for a GPU that is not here",
    )
    command.set_defaults(run=_run_engine)

    command = commands.add_parser("compare", help="one table of size, speed and accuracy")
    command.add_argument("models", type=Path, nargs="+", metavar="MODEL")
    command.add_argument(
        "--data",
        type=Path,
        nargs="+",
        required=True,
        metavar="PATH",
        help="labelled frames that no model trained on",
    )
    command.set_defaults(run=_run_compare)

    try:
        return shell.run_command(parser, argv)
    except ModuleNotFoundError as error:
        parser.exit(
            2, f"{parser.prog}: error: this command needs {error.name}: `pip install './training[torch]'`\n"
        )
