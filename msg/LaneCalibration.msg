# What is known of the camera's mount. A value that is not known is NaN.

uint8 STATUS_NONE=0
uint8 STATUS_LEARNING=1
uint8 STATUS_LEARNED=2
uint8 STATUS_GIVEN=3

uint8 status
float64 height     # m above the road
float64 pitch_deg  # positive looks down
float64 yaw_deg    # positive looks left
