"""A module imports only from its own package and from the layers before it, with no cycles."""

import ast
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
LAYERS = """errors atomic jit_cache jit records yaml_file process settings stage_timer model_spec geometry
preprocessing inference
decoding result tracking calibration result_builder detector overlay messages recordings datasets
rendering simulation evaluation cli ros __main__""".split()  # noqa: SIM905
EXAMPLE_NODES = ("lane_unet_ros.ros.lane_keeping", "lane_unet_ros.ros.vehicle_simulator")


def read_import_graph(package_directory):
    """Return the project's modules that each module imports, inside functions too."""
    paths = {
        ".".join(path.relative_to(package_directory.parent).with_suffix("").parts).removesuffix(
            ".__init__"
        ): path
        for path in package_directory.rglob("*.py")
    }
    graph = {module: set() for module in paths}
    for module, path in paths.items():
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                graph[module].update(alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                assert node.level == 0, f"{module} has a relative import"
                submodules = (f"{node.module}.{alias.name}" for alias in node.names)
                graph[module].update(name if name in paths else node.module for name in submodules)
    return graph


def test_imports_point_to_earlier_layers():
    graph, violations = read_import_graph(ROOT / "lane_unet_ros"), []
    del graph["lane_unet_ros"]  # it exports the public names
    for module, imported in graph.items():
        layer = module.split(".")[1]
        allowed = [*LAYERS[: LAYERS.index("messages" if layer == "ros" else layer) + 1], layer]
        if layer == "ros":
            allowed += ["msg", *(["rendering", "simulation"] if module in EXAMPLE_NODES else [])]
        for name in imported:
            package, imported_layer, *_ = *name.split("."), ""
            if package in ("lane_unet_training", "harness", "torch") or (
                package == "rclpy" and layer != "ros"
            ):
                violations.append((module, name))
            if package == "lane_unet_ros" and imported_layer not in allowed:
                violations.append((module, name))
    assert violations == []


@pytest.mark.parametrize("package", ["lane_unet_ros", "training/lane_unet_training"])
def test_no_modules_import_each_other(package):
    graph = read_import_graph(ROOT / package)
    assert set(TopologicalSorter(graph).static_order()) >= set(graph)
