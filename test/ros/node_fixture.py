"""The installed node in its own process, on real rclpy."""

from diagnostic_msgs.msg import DiagnosticArray
from geometry_msgs.msg import TransformStamped
from lifecycle_msgs.msg import Transition
from lifecycle_msgs.srv import ChangeState
from rcl_interfaces.srv import SetParameters
from rclpy.parameter import Parameter
from rclpy.qos import DurabilityPolicy, QoSProfile
from tf2_msgs.msg import TFMessage

from harness.node_client import NodeProcessClient
from lane_unet_ros.ros.convert import set_message_fields
from lane_unet_ros.simulation.sensor_messages import build_mount_transform
from roads import CAMERA, MOUNT

LONG_TIMEOUT_PARAMETERS = {"stale_timeout": 60, "frozen_timeout": 0}
LATCHED = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)


class NodeFixture(NodeProcessClient):
    def __init__(self, parameters, outputs=("lanes",), **options):
        super().__init__(parameters, **options)
        self.received_messages = {name: [] for name in outputs}
        self.lane_arrays = self.received_messages["lanes"]
        for name, messages in self.received_messages.items():
            self.subscribe_to_output(name, messages.append)
        self.reports = []
        self.node.create_subscription(DiagnosticArray, "/diagnostics", self._on_diagnostics, 50)

    def _on_diagnostics(self, array):
        self.reports.extend(status for status in array.status if status.name.startswith(f"{self.namespace}/"))

    def wait_for_connection(self, publisher=None):
        super().wait_for_connection(publisher, timeout_s=60)

    def process_frame(self, image, stamp, camera=CAMERA):
        count = len(self.lane_arrays)
        self.publish_frame(image, stamp, camera)
        self.wait_until(lambda: len(self.lane_arrays) > count)
        return self.lane_arrays[count]

    def wait_for_diagnostic(self, expected_text):
        self.reports.clear()
        self.wait_until(lambda: self.reports and expected_text in self.reports[-1].message)
        return self.reports[-1]

    def call_service(self, service_type, name, **fields):
        client = self.node.create_client(service_type, f"lane_detector/{name}")
        self.wait_until(client.service_is_ready)
        self.spin_for(0.3)
        future = client.call_async(service_type.Request(**fields))
        self.wait_until(future.done)
        return future.result()

    def set_parameter(self, name, value):
        parameter = Parameter(name, value=value).to_parameter_msg()
        return self.call_service(SetParameters, "set_parameters", parameters=[parameter]).results[0]

    def change_state(self, name):
        transition = Transition(id=getattr(Transition, f"TRANSITION_{name.upper()}"))
        return self.call_service(ChangeState, "change_state", transition=transition).success


def create_mount_message():
    return TFMessage(transforms=[set_message_fields(TransformStamped(), build_mount_transform(MOUNT))])
