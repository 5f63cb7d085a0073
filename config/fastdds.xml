<?xml version="1.0" encoding="UTF-8"?>
<!-- Fast DDS's default shared-memory segment, 512 KiB, is smaller than one image, so frames are lost
     when the receiver is busy. The node derives its own profile from this file, and a camera driver
     can use it as it is. UDP stays on, so other hosts still see every topic. -->
<profiles xmlns="http://www.eprosima.com/XMLSchemas/fastRTPS_Profiles">
  <transport_descriptors>
    <transport_descriptor>
      <transport_id>images_shm</transport_id>
      <type>SHM</type>
      <segment_size>33554432</segment_size>
    </transport_descriptor>
    <transport_descriptor>
      <transport_id>images_udp</transport_id>
      <type>UDPv4</type>
      <!-- interfaces -->
    </transport_descriptor>
  </transport_descriptors>
  <participant profile_name="images" is_default_profile="true">
    <rtps>
      <userTransports>
        <transport_id>images_shm</transport_id>
        <transport_id>images_udp</transport_id>
      </userTransports>
      <useBuiltinTransports>false</useBuiltinTransports>
    </rtps>
  </participant>
</profiles>
