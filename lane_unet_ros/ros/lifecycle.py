"""A guard for `change_state`: up to Jazzy, an invalid transition raises out of rclpy's executor."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from lifecycle_msgs.msg import Transition
from lifecycle_msgs.srv import ChangeState
from rclpy.lifecycle import LifecycleNode

# By state: the transitions that leave it, and those whose goal it has reached already.
_CONFIGURE, _ACTIVATE = (
    (Transition.TRANSITION_CONFIGURE, "configure"),
    (Transition.TRANSITION_ACTIVATE, "activate"),
)
_VALID_IDS = {
    "unconfigured": (Transition.TRANSITION_CONFIGURE, Transition.TRANSITION_UNCONFIGURED_SHUTDOWN),
    "inactive": (
        Transition.TRANSITION_CLEANUP,
        Transition.TRANSITION_ACTIVATE,
        Transition.TRANSITION_INACTIVE_SHUTDOWN,
    ),
    "active": (Transition.TRANSITION_DEACTIVATE, Transition.TRANSITION_ACTIVE_SHUTDOWN),
}
_COMPLETED = {"inactive": _CONFIGURE, "active": (*_CONFIGURE, *_ACTIVATE)}


def guard_change_state(node: LifecycleNode, get_state: Callable[[], str]) -> None:
    """Refuse invalid transitions, and acknowledge those that `autostart` has made before a manager asks."""
    service = next(service for service in node.services if service.srv_type is ChangeState)
    change_state = service.callback

    def on_request(request: Any, response: Any) -> Any:
        state, transition = get_state(), request.transition.label or request.transition.id
        if transition in _COMPLETED.get(state, ()):
            node.get_logger().warning(
                f"the node is {state} already; set autostart to false to leave it to a lifecycle manager"
            )
            response.success = True
        elif request.transition.label or transition in _VALID_IDS.get(state, ()):  # rclpy checks labels
            return change_state(request, response)
        else:
            node.get_logger().error(f"refused transition {transition}, which is not valid while {state}")
        return response

    service.callback = on_request
