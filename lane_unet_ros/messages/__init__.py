"""ROS messages as plain fields, with no rclpy. The node and the bag code share them."""
