cmake_minimum_required(VERSION 3.16)
project(lane_unet_ros)

find_package(ament_cmake REQUIRED)
find_package(ament_cmake_python REQUIRED)
find_package(rosidl_default_generators REQUIRED)
find_package(sensor_msgs REQUIRED)
find_package(std_msgs REQUIRED)

rosidl_generate_interfaces(${PROJECT_NAME}
  msg/EgoLane.msg
  msg/Lane.msg
  msg/LaneArray.msg
  msg/LaneCalibration.msg
  msg/LaneCurve.msg
  msg/LaneMask.msg
  msg/RoadEdge.msg
  msg/RoadEdgeArray.msg
  msg/RoadState.msg
  DEPENDENCIES sensor_msgs std_msgs)

# The code shares its package with the generated messages, which ament_python_install_package cannot
# do. rosidl installs an empty __init__.py there, so it is given ours.
configure_file(${PROJECT_NAME}/__init__.py rosidl_generator_py/${PROJECT_NAME}/__init__.py COPYONLY)
install(DIRECTORY ${PROJECT_NAME}/ DESTINATION "${PYTHON_INSTALL_DIR}/${PROJECT_NAME}"
  PATTERN __pycache__ EXCLUDE
  PATTERN definitions EXCLUDE)
install(DIRECTORY msg/ DESTINATION "${PYTHON_INSTALL_DIR}/${PROJECT_NAME}/definitions")

install(PROGRAMS scripts/lane_detector scripts/lane_keeping scripts/lane-unet scripts/vehicle_simulator
  DESTINATION lib/${PROJECT_NAME})
install(PROGRAMS scripts/lane-unet DESTINATION bin)
install(DIRECTORY config launch DESTINATION share/${PROJECT_NAME} PATTERN __pycache__ EXCLUDE)

ament_export_dependencies(rosidl_default_runtime)
ament_package()
