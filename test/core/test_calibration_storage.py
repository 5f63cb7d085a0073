import subprocess
import sys
import threading

import pytest

from lane_unet_ros import LaneError
from lane_unet_ros.calibration import storage
from lane_unet_ros.calibration.storage import CalibrationStore, Estimate

LENS = [520.0, 520.0, 322.0, 178.0, 0.0]
ESTIMATE = Estimate(3.0, -1.5, 2.4)


@pytest.fixture
def disk_ready(monkeypatch):
    """An event that every write waits for."""
    event, write = threading.Event(), storage.write_atomically
    monkeypatch.setattr(storage, "write_atomically", lambda *arguments: event.wait(10) and write(*arguments))
    return event


def test_saving_does_not_wait_for_the_disk_and_flush_does(tmp_path, disk_ready):
    store, path = CalibrationStore(), tmp_path / "mount.yaml"
    store.save_estimate(path, LENS, ESTIMATE)
    assert not path.exists()
    threading.Timer(0.05, disk_ready.set).start()
    store.flush()
    assert CalibrationStore().load_estimate(path, LENS) == ESTIMATE
    assert store.load_estimate(path, [600.0, *LENS[1:]]) is None


def test_no_pending_write_restores_a_deleted_file(tmp_path, disk_ready):
    store, path = CalibrationStore(), tmp_path / "mount.yaml"
    for _ in range(3):
        store.save_estimate(path, LENS, ESTIMATE)
    threading.Timer(0.05, disk_ready.set).start()
    store.delete_file(path)
    store.save_estimate(tmp_path / "later.yaml", LENS, ESTIMATE)
    store.flush()
    assert not path.exists() and (tmp_path / "later.yaml").exists()


def test_a_pending_write_completes_at_exit(tmp_path):
    code = (
        "import pathlib, sys, time; from lane_unet_ros.calibration import storage;"
        "write = storage.write_atomically;"
        "storage.write_atomically = lambda *arguments: time.sleep(0.2) or write(*arguments);"
        f"storage.CalibrationStore().save_estimate(pathlib.Path(sys.argv[1]), {LENS}, storage.{ESTIMATE})"
    )
    subprocess.run([sys.executable, "-c", code, tmp_path / "mount.yaml"], check=True)
    assert CalibrationStore().load_estimate(tmp_path / "mount.yaml", LENS) == ESTIMATE


def test_a_failed_write_is_logged(tmp_path, caplog):
    (tmp_path / "file").touch()
    store = CalibrationStore()
    store.save_estimate(tmp_path / "file" / "mount.yaml", LENS, ESTIMATE)
    store.flush()
    assert "cannot save the calibration" in caplog.text


@pytest.mark.parametrize(
    ("content", "expected_message"),
    [
        ("format: 1\nlens: []\npitch_deg: 3", "not a calibration file"),
        ("format: 1\nlens: []\npitch_deg: 3\nyaw_deg: .nan\nwidth_in_heights: 2", "not a calibration file"),
        ("format: 2\nlens: []\npitch_deg: 3\nyaw_deg: 0\nwidth_in_heights: 2", "newer release"),
    ],
)
def test_an_invalid_file_is_named_and_kept(tmp_path, content, expected_message):
    (path := tmp_path / "mount.yaml").write_text(content)
    with pytest.raises(LaneError, match=expected_message):
        CalibrationStore().load_estimate(path, LENS)
    assert path.read_text() == content
