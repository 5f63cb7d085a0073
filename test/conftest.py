import pytest
from hypothesis import settings

settings.register_profile("quick", max_examples=40, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture(autouse=True)
def isolate_home_directory(tmp_path, monkeypatch):
    """No test may touch the user's calibrations or engines."""
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setenv("ROS_HOME", str(tmp_path / "home" / ".ros"))
