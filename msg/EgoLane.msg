# The centre of the vehicle's lane relative to the vehicle, at x = 0. Positive is to the left.

float64 offset          # m
float64 heading         # rad
float64 curvature       # 1/m
float64 width           # m
float64[16] covariance  # of the four values above, row-major
