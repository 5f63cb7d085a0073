# What a controller needs beside the ego lane of the LaneArray with the same stamp. An unknown value is NaN.

uint8 EGO_STATUS_VALID=0
uint8 EGO_STATUS_NO_CALIBRATION=1   # no metres yet
uint8 EGO_STATUS_NO_LANE=2          # too few lines or edges
uint8 EGO_STATUS_IMPLAUSIBLE=3      # the width or the curvature is outside the ego.* limits
uint8 EGO_STATUS_UNCERTAIN=4        # the lateral standard deviation is too large to steer by
uint8 EGO_STATUS_MOUNT_UNCERTAIN=5  # the same, because of the camera's yaw
uint8 EGO_STATUS_STALE=255          # no usable new frame: see status

uint8 EGO_SOURCE_NONE=0
uint8 EGO_SOURCE_BOTH_LINES=1
uint8 EGO_SOURCE_ONE_LINE=2   # with the tracked width
uint8 EGO_SOURCE_EDGES=3      # a road edge stands for one line or both
uint8 EGO_SOURCE_PREDICTED=4  # nothing was observed in this frame

uint8 LANE_CHANGE_NONE=0
uint8 LANE_CHANGE_LEFT=1
uint8 LANE_CHANGE_RIGHT=2

uint8 ODOMETRY_STATUS_NONE=0
uint8 ODOMETRY_STATUS_USED=1
uint8 ODOMETRY_STATUS_REJECTED=2  # the images contradict it

std_msgs/Header header          # the image's stamp, and the vehicle frame
uint8 status                    # one of LaneArray's STATUS_*
uint8 ego_status                # why there is no ego lane
uint8 ego_source
float64 range                   # m; the centreline is fit to steer by up to this x
float64 offset_fraction         # the lane's offset over its width, positive left; it needs no intrinsics
float64 time_to_crossing_left   # s until the vehicle's side reaches the boundary; NaN if it does not approach
float64 time_to_crossing_right
bool departure_left
bool departure_right
uint8 lane_change               # set on one frame for each change
int32 lane_index                # changes to the left minus changes to the right; it survives a lost message
uint8 odometry_status
