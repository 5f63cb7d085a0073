"""Validate the detector on labelled frames or recordings. Exits with 1 if a metric fails."""

from __future__ import annotations

import argparse
import itertools
import json
import math
from dataclasses import replace
from pathlib import Path

import numpy as np

from lane_unet_ros.atomic import write_atomically
from lane_unet_ros.cli import shell
from lane_unet_ros.errors import LaneError
from lane_unet_ros.evaluation.run import Options, open_clips, run_model
from lane_unet_ros.evaluation.timing import measure_paced_rates
from lane_unet_ros.evaluation.validation import validate
from lane_unet_ros.evaluation.verdicts import THRESHOLDS, Limits
from lane_unet_ros.recordings.images import list_visible_files
from lane_unet_ros.recordings.playback import Playback

_PACED_FRAME_COUNT, _CACHED_FRAME_COUNT = 1000, 40


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "inputs",
        type=Path,
        nargs="+",
        metavar="INPUT",
        help="a labelled directory, a label file, a video or a bag",
    )
    shell.add_detector_options(parser)
    shell.add_recording_options(parser)
    parser.add_argument("--against", metavar="FILE", help="a second model, to show beside the first")
    parser.add_argument("--report", type=Path, metavar="FILE.html")
    parser.add_argument("--out", type=Path, metavar="FILE.json", help="the first model's metrics")
    parser.add_argument(
        "--hard-examples", type=Path, metavar="DIRECTORY", help="export uncertain frames for lane-unet-train"
    )
    parser.add_argument(
        "--timing", action="store_true", help=f"also time {_PACED_FRAME_COUNT} frames of a paced stream"
    )
    parser.add_argument(
        "--threshold",
        action="append",
        default=[],
        metavar="METRIC=VALUE",
        help="your own limit; may be repeated",
    )


def run(args: argparse.Namespace) -> int:
    from lane_unet_ros.evaluation.report import (  # jinja2 imports slowly
        format_html_report,
        format_text_report,
    )

    thresholds = dict(map(_parse_threshold, args.threshold))
    settings = shell.read_given_settings(args)
    options = Options(args.camera, settings, args.fps, args.topic)
    # Of the files in an input directory, only an earlier report may be replaced.
    contents = [file for path in args.inputs if path.is_dir() for file in list_visible_files(path)]
    input_files = [file for file in contents if file.suffix != ".html"] + shell.list_setting_files(
        args, settings
    )
    shell.check_outputs(
        [args.report, args.out, args.hard_examples], [*args.inputs, *input_files, args.against]
    )
    hard_example_directory = args.hard_examples and shell.create_output_directory(args.hard_examples)

    runs = [run_model(args.inputs, replace(options, hard_example_directory=hard_example_directory))]
    validations = [
        validate(runs[0], _measure_frame_rates(args.inputs[0], options) if args.timing else None, thresholds)
    ]
    if args.against:
        runs.append(run_model(args.inputs, replace(options, settings={**settings, "model": args.against})))
        validations.append(validate(runs[1], None, thresholds))

    print(format_text_report(runs, validations))
    shell.check_outputs([args.report, args.out], runs[0].files)
    if args.report:
        page = format_html_report(list(map(str, args.inputs)), runs, validations)
        write_atomically(args.report, page.encode(errors="replace"))
    if args.out:
        values = {metric.name: float(metric.value) for group in validations[0] for metric in group.metrics}
        write_atomically(args.out, json.dumps(values, indent=1).encode())
    if hard_example_directory:
        count = runs[0].hard_example_count
        print(f"{count} hard examples are in {hard_example_directory}; correct their labels, then train")
    return int(any(group.verdict == "FAIL" for group in validations[0]))


def _measure_frame_rates(path: Path, options: Options) -> np.ndarray:
    recording, _, detector = next(open_clips(path, options))
    results = itertools.islice(Playback(recording, detector, options.settings), _CACHED_FRAME_COUNT)
    return measure_paced_rates(detector, [recorded.pixels for recorded, _ in results], _PACED_FRAME_COUNT)


def _parse_threshold(text: str) -> tuple[str, Limits]:
    name, _, value = text.partition("=")
    try:
        low, high = THRESHOLDS[name]
        return name, (low, float(value)) if low == -math.inf else (float(value), high)
    except (KeyError, ValueError):
        raise LaneError(
            f"--threshold takes METRIC=NUMBER for one of {', '.join(THRESHOLDS)}, not {text!r}"
        ) from None
