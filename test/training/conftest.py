import pytest
from commands import run_train
from huggingface_hub import constants  # resolves the download cache before HOME is replaced

from lane_unet_ros.cli.main import main


@pytest.fixture(autouse=True)
def bound_download_timeout(monkeypatch):
    """A huge HF_HUB_ETAG_TIMEOUT in the environment overflows the HTTP client's connection timer."""
    monkeypatch.setattr(constants, "HF_HUB_ETAG_TIMEOUT", 300)


@pytest.fixture(scope="session")
def stills(tmp_path_factory):
    directory = tmp_path_factory.mktemp("data") / "stills"
    main(["render", str(directory), "--stills", "--frames", "10", "--workers", "1"])
    return directory


@pytest.fixture(scope="session")
def trained_run(stills):
    directory = stills.with_name("run")
    options = "--steps 60 --batch 2 --workers 0 --validate-every 30"
    assert run_train(f"fit --data {stills} --out {directory} {options}") == 0
    return directory
