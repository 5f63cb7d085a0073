"""The exception type for errors that are reported to users."""


class LaneError(ValueError):
    """Bad input or an unusable set-up. The message is one line that names the cause."""
