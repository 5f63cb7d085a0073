// Colour conversion and bilinear remap in one pass, with the arithmetic of OpenCV's cvtColor and remap.
// NVRTC compiles this file at run time. gpu_preprocessor.py mirrors Layout and Source.

enum Layout { INTERLEAVED, YUV422, YUV420_SEMIPLANAR, BAYER };

struct Source {
    const unsigned char* pixels;  // rows without padding; a chroma plane follows the luma plane
    int width, height, layout, bytes_per_pixel;
    // INTERLEAVED: the byte offsets of blue, green and red in a pixel.
    // YUV422: those of the first Y, of U and of V in a pair of pixels.
    // YUV420_SEMIPLANAR: 0, and those of U and V in a chroma pair.
    // BAYER: the column and the row of red in a 2x2 cell, and 0.
    int offsets[3];
};

struct Color {
    int channels[3];  // blue, green, red
};

__device__ int clamp(int value, int low, int high) { return value < low ? low : value > high ? high : value; }

// ITU-R BT.601 with limited range, in fixed point.
__device__ Color convert_yuv(int y, int u, int v) {
    const int SHIFT = 20, BLACK_LEVEL = 16, CHROMA_ZERO = 128;
    const int Y_GAIN = 1220542, U_TO_BLUE = 2116026, U_TO_GREEN = -409993, V_TO_GREEN = -852492, V_TO_RED = 1673527;
    const int luma = clamp(y - BLACK_LEVEL, 0, 255) * Y_GAIN + (1 << (SHIFT - 1));
    u -= CHROMA_ZERO;
    v -= CHROMA_ZERO;
    return {{clamp((luma + U_TO_BLUE * u) >> SHIFT, 0, 255),
             clamp((luma + U_TO_GREEN * u + V_TO_GREEN * v) >> SHIFT, 0, 255),
             clamp((luma + V_TO_RED * v) >> SHIFT, 0, 255)}};
}

// Bilinear demosaicing. A pixel on the border repeats its inner neighbour.
__device__ Color demosaic(const Source& source, int x, int y) {
    x = clamp(x, 1, source.width - 2);
    y = clamp(y, 1, source.height - 2);
    const unsigned char* centre = source.pixels + y * source.width + x;
    const unsigned char *above = centre - source.width, *below = centre + source.width;
    const int horizontal = centre[-1] + centre[1], vertical = *above + *below;
    const bool is_red_column = (x & 1) == source.offsets[0], is_red_row = (y & 1) == source.offsets[1];
    int row_color, green, other_color;  // row_color is red on a red row, and else blue
    if (is_red_column == is_red_row) {
        row_color = *centre;
        green = (horizontal + vertical + 2) >> 2;
        other_color = (above[-1] + above[1] + below[-1] + below[1] + 2) >> 2;
    } else {
        row_color = (horizontal + 1) >> 1;
        green = *centre;
        other_color = (vertical + 1) >> 1;
    }
    return {{is_red_row ? other_color : row_color, green, is_red_row ? row_color : other_color}};
}

// Black outside the source.
__device__ Color read_pixel(const Source& source, int x, int y) {
    if (x < 0 || y < 0 || x >= source.width || y >= source.height) return {{0, 0, 0}};
    if (source.layout == BAYER) return demosaic(source, x, y);
    const int* offsets = source.offsets;
    const unsigned char* pixel = source.pixels + (y * source.width + x) * source.bytes_per_pixel;
    if (source.layout == INTERLEAVED) return {{pixel[offsets[0]], pixel[offsets[1]], pixel[offsets[2]]}};
    const unsigned char* chroma = source.layout == YUV422
                                      ? pixel - (x & 1) * source.bytes_per_pixel
                                      : source.pixels + (source.height + y / 2) * source.width + (x & ~1);
    return convert_yuv(pixel[offsets[0]], chroma[offsets[1]], chroma[offsets[2]]);
}

// Writes one BGR pixel of `output` for each of `count` (x, y) pairs in `coordinates`.
extern "C" __global__ void remap(const Source* source_pointer, const float* coordinates, unsigned char* output,
                                 int count) {
    const int index = blockIdx.x * blockDim.x + threadIdx.x;
    if (index >= count) return;
    const Source source = *source_pointer;
    // The limits keep a huge or NaN coordinate outside the source, and within the range of int.
    const float x = fminf(fmaxf(coordinates[2 * index], -1.0f), source.width);
    const float y = fminf(fmaxf(coordinates[2 * index + 1], -1.0f), source.height);
    const int left = floorf(x), top = floorf(y);
    const float x_fraction = x - left, y_fraction = y - top;
    Color color = read_pixel(source, left, top);
    if (x_fraction > 0 || y_fraction > 0) {
        const Color right = read_pixel(source, left + 1, top), below = read_pixel(source, left, top + 1);
        const Color diagonal = read_pixel(source, left + 1, top + 1);
        for (int c = 0; c < 3; ++c) {
            const float upper = color.channels[c] + x_fraction * (right.channels[c] - color.channels[c]);
            const float lower = below.channels[c] + x_fraction * (diagonal.channels[c] - below.channels[c]);
            color.channels[c] = floorf(upper + y_fraction * (lower - upper) + 0.5f);
        }
    }
    for (int c = 0; c < 3; ++c) output[3 * index + c] = color.channels[c];
}
