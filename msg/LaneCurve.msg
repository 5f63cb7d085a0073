# A line on the ground in the vehicle frame: y = c0 + c1 x + c2 x^2 + c3 x^3, in metres.

float64[4] coefficients
float64[2] range        # the nearest and farthest x at which the line was seen
float64[16] covariance  # of the coefficients, row-major
