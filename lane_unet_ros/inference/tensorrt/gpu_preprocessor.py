"""Colour conversion, the view's remap and the marking samples on the GPU, from one upload of the frame."""

from __future__ import annotations

import struct
from contextlib import ExitStack
from dataclasses import replace
from time import perf_counter
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from lane_unet_ros.inference.tensorrt import cuda
from lane_unet_ros.inference.tensorrt.remap_kernel import enqueue_remap
from lane_unet_ros.preprocessing.frame import Frame, SourceBand, WarpedFrame
from lane_unet_ros.preprocessing.sampler import BufferGeometry
from lane_unet_ros.preprocessing.view import View

# `Source` and `Layout` of remap.cu.
_SOURCE_STRUCT = struct.Struct("=Q7i4x")
_INTERLEAVED, _YUV422, _YUV420_SEMIPLANAR, _BAYER = range(4)
# By encoding: the fields `layout`, `bytes_per_pixel` and `offsets`.
_PIXEL_FORMATS = {
    "bgr8": (_INTERLEAVED, 3, 0, 1, 2),
    "rgb8": (_INTERLEAVED, 3, 2, 1, 0),
    "bgra8": (_INTERLEAVED, 4, 0, 1, 2),
    "rgba8": (_INTERLEAVED, 4, 2, 1, 0),
    "mono8": (_INTERLEAVED, 1, 0, 0, 0),
    "yuyv": (_YUV422, 2, 0, 1, 3),
    "uyvy": (_YUV422, 2, 1, 0, 2),
    "nv12": (_YUV420_SEMIPLANAR, 1, 0, 0, 1),
    "nv21": (_YUV420_SEMIPLANAR, 1, 0, 1, 0),
    "bayer_rggb8": (_BAYER, 1, 0, 0, 0),
    "bayer_grbg8": (_BAYER, 1, 1, 0, 0),
    "bayer_gbrg8": (_BAYER, 1, 0, 1, 0),
    "bayer_bggr8": (_BAYER, 1, 1, 1, 0),
}


class GpuModelInput(NamedTuple):
    view: View
    geometry: BufferGeometry
    preprocessor: GpuPreprocessor

    def sample_segments(self, endpoints: np.ndarray, fractions: np.ndarray) -> np.ndarray:
        coordinates = self.geometry.compute_segment_coordinates(self.view, endpoints, fractions)
        return self.preprocessor.sample_source(coordinates)

    def read_pixels(self) -> np.ndarray:
        return self.preprocessor.download_view()


class _GrowingBuffer:
    """A byte buffer that is allocated again whenever it is too small."""

    def __init__(self, exit_stack: ExitStack, stream: cuda.Stream, is_mapped: bool = False) -> None:
        self._allocation = exit_stack.enter_context(ExitStack())
        self._stream, self._is_mapped = stream, is_mapped
        self._buffer: cuda.Buffer | None = None

    def reserve_bytes(self, byte_count: int) -> cuda.Buffer:
        if self._buffer is None or self._buffer.host.nbytes < byte_count:
            self._stream.synchronize()
            self._buffer = None
            self._allocation.close()
            capacity = 1 << byte_count.bit_length()  # a power of two, so that it seldom grows
            self._buffer = cuda.Buffer(self._allocation, (capacity,), np.uint8, self._is_mapped)
        return self._buffer


class GpuPreprocessor:
    """Uploads frames. `enqueue_warp` then writes the view into the first image of `input_buffer`.

    The kernel reads the frame's address, size and encoding and the view's coordinates from device
    memory, so a CUDA graph that contains `enqueue_warp` stays valid when any of them changes.
    """

    def __init__(self, exit_stack: ExitStack, stream: cuda.Stream, input_buffer: cuda.Buffer) -> None:
        self._stream, self._input_buffer = stream, input_buffer
        _, height, width, _ = input_buffer.host.shape
        self._pixel_count = height * width
        self._source = cuda.Buffer(exit_stack, (_SOURCE_STRUCT.size,), np.uint8)
        self._coordinates = cuda.Buffer(exit_stack, (height, width, 2), np.float32)
        self._pixels = _GrowingBuffer(exit_stack, stream)
        # Mapped on any GPU: for a few kilobytes, access over the bus is faster than two copies.
        self._samples = _GrowingBuffer(exit_stack, stream, is_mapped=True)
        self._coordinate_cache: WeakKeyDictionary[View, dict[BufferGeometry, np.ndarray]] = (
            WeakKeyDictionary()
        )
        self._uploaded_source = b""
        self._uploaded_view: tuple[View, BufferGeometry] | None = None
        self._source.upload(stream)  # of size 0x0, so that a warp before the first frame gives black

    def prepare_frame(self, frame: Frame, view: View) -> Frame:
        """Decode a compressed frame. A raw one needs no work on the CPU."""
        if not frame.is_compressed:
            return frame
        start = perf_counter()
        sampler = frame.create_sampler(view)
        return replace(frame, warped=WarpedFrame(sampler, sampler.pixels, perf_counter() - start))

    def preprocess_frame(self, frame: Frame, view: View) -> GpuModelInput:
        band = frame.extract_band(view)
        self._upload_band(band)
        if self._uploaded_view != (view, band.geometry):
            self._upload_coordinates(view, band.geometry)
        return GpuModelInput(view, band.geometry, self)

    def enqueue_warp(self) -> None:
        addresses = self._source.device, self._coordinates.device, self._input_buffer.device
        enqueue_remap(self._stream, *addresses, self._pixel_count)

    def download_view(self) -> np.ndarray:
        self.enqueue_warp()
        self._input_buffer.download(self._stream)
        self._stream.synchronize()
        return self._input_buffer.host[0].copy()

    def sample_source(self, coordinates: np.ndarray) -> np.ndarray:
        """Return (N, K, 3) BGR samples of the uploaded frame at (N, K, 2) float32 `coordinates`."""
        count, output_offset = coordinates.size // 2, coordinates.nbytes
        buffer = self._samples.reserve_bytes(output_offset + 3 * count)
        buffer.host[:output_offset].view(np.float32)[:] = coordinates.ravel()
        enqueue_remap(self._stream, self._source.device, buffer.device, buffer.device + output_offset, count)
        self._stream.synchronize()
        return buffer.host[output_offset : output_offset + 3 * count].reshape(len(coordinates), -1, 3).copy()

    def _upload_band(self, band: SourceBand) -> None:
        buffer, byte_count = self._pixels.reserve_bytes(sum(plane.size for plane in band.planes)), 0
        for plane in band.planes:
            buffer.host[byte_count : byte_count + plane.size].reshape(plane.shape)[:] = plane
            byte_count += plane.size
        buffer.upload(self._stream, byte_count)
        height, width = band.planes[0].shape[:2]
        source = _SOURCE_STRUCT.pack(buffer.device, width, height, *_PIXEL_FORMATS[band.encoding])
        if source != self._uploaded_source:
            self._source.host[:] = np.frombuffer(source, np.uint8)
            self._source.upload(self._stream)
            self._uploaded_source = source

    def _upload_coordinates(self, view: View, geometry: BufferGeometry) -> None:
        cached = self._coordinate_cache.setdefault(view, {})
        if geometry not in cached:
            cached[geometry] = geometry.compute_view_coordinates(view)
        self._coordinates.host[:] = cached[geometry]
        self._coordinates.upload(self._stream)
        self._uploaded_view = view, geometry
