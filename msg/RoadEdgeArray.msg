# The road edges of one camera frame.

std_msgs/Header header  # the image's stamp, and the vehicle frame that the curves are in
string image_frame_id   # the image that the points are in
uint32 image_width
uint32 image_height
uint8 status            # one of LaneArray's STATUS_*
RoadEdge[] edges        # left to right; empty unless status is STATUS_OK
