"""Input past a stated limit is refused before memory is allocated for it."""

import resource
import subprocess
import sys

import pytest
from PIL import Image

from lane_unet_ros.recordings.images import write_image
from roads import render_clip

MEMORY_LIMIT_BYTES = 768 * 2**20


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("detect wide.png", "8192"),
        ("detect road.png --camera huge.yaml", "256 KiB"),
        ("detect road.png --config deep.yaml", "nested"),
        ("detect road.png --config aliases.yaml", "alias"),
        ("detect road.png --model huge.onnx", "512 MiB"),
        ("detect large --overlay overlay.avi", "out of memory"),
        ("evaluate huge.jsonl", "32 MiB"),
        ("evaluate huge.lines.txt", "32 MiB"),
    ],
)
def test_a_refusal_fits_under_a_memory_limit(tmp_path, command, cause):
    write_image(tmp_path / "road.png", render_clip(1).images[0])
    Image.new("1", (9000, 9000)).save(tmp_path / "wide.png")
    if "large" in command:
        (tmp_path / "large").mkdir()
        for index in range(5):  # 192 MiB each once decoded, and the reader prefetches four
            Image.new("1", (8192, 8192)).save(tmp_path / "large" / f"{index}.png")
    (tmp_path / "deep.yaml").write_text("a: " + "[" * 100_000)
    (tmp_path / "aliases.yaml").write_text("a: &a [1, 1]\nb: [*a, *a]")
    for suffix in ("yaml", "onnx", "jsonl", "lines.txt"):
        with (tmp_path / f"huge.{suffix}").open("wb") as sparse:
            sparse.truncate(4 * MEMORY_LIMIT_BYTES)
    run = subprocess.run(
        [sys.executable, "-m", "lane_unet_ros", *command.split(), "--backend", "openvino"],
        cwd=tmp_path,
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_LIMIT_BYTES, MEMORY_LIMIT_BYTES)),
    )
    assert run.returncode == 2 and cause in run.stderr and run.stderr.count("\n") == 1
