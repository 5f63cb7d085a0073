from pathlib import Path

from lane_unet_ros.settings import SCHEMA, make_settings, read_config

ROOT = Path(__file__).parents[2]


def test_the_parameter_table_is_the_schema():
    page = (ROOT / "docs" / "parameters.md").read_text()
    for name, setting in SCHEMA.items():
        default = "" if setting.default in (None, "") else f"`{str(setting.default).lower()}`"
        assert f"| `{name}` | {default} | {setting.allowed} | {setting.description} |" in page


def test_the_shipped_parameter_file_holds_the_defaults():
    assert make_settings(read_config(ROOT / "config" / "lane_detector.yaml")) == make_settings()
