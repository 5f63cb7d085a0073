"""The network on NVIDIA GPUs, with TensorRT 10.3 or newer."""
