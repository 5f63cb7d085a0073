# The end of the road's surface: a kerb, a verge or a barrier.

int8 position     # 1 is left, -1 is right
float32[] points  # the polyline in source pixels, near to far: u0, v0, u1, v1, ...
bool curve_valid
LaneCurve curve
