# The network's segmentation, aligned with the source image.

std_msgs/Header header  # the image's
sensor_msgs/Image mask  # mono8: 0 is background, and k is the lane with id lane_ids[k - 1]
uint32[] lane_ids
