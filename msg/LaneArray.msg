# The lanes of one camera frame. Steer by them only while status is STATUS_OK.

uint8 STATUS_OK=0
uint8 STATUS_STALE=1   # the camera has stopped or frozen
uint8 STATUS_FAILED=2  # the frame could not be processed

std_msgs/Header header  # the image's stamp, and the vehicle frame that the curves are in
string image_frame_id   # the image that the points are in
uint32 image_width
uint32 image_height
uint8 status
Lane[] lanes            # left to right
bool ego_valid
EgoLane ego
LaneCalibration calibration
