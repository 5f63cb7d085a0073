"""Makes the models, calibration caches and engines that lane_unet_ros loads."""
