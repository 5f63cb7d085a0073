"""The floor for any Python node: it answers each image with its header and does nothing else."""

from contextlib import suppress

import rclpy
from rclpy.executors import ExternalShutdownException
from rclpy.qos import qos_profile_sensor_data
from sensor_msgs.msg import Image

from lane_unet_ros.process import tune_for_frames
from lane_unet_ros.ros.convert import get_message_type

tune_for_frames()
rclpy.init()
node, LaneArray = rclpy.create_node("lane_detector"), get_message_type("lane_unet_ros/LaneArray")
lanes = node.create_publisher(LaneArray, "~/lanes", 10)
node.create_subscription(
    Image, "image", lambda image: lanes.publish(LaneArray(header=image.header)), qos_profile_sensor_data
)
with suppress(KeyboardInterrupt, ExternalShutdownException):
    rclpy.spin(node)
