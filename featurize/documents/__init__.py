"""What attached files are, and what they hold."""

from contextvars import ContextVar

# An event loop sets this to False, and runs the step again in a thread when it gets WouldWait.
may_wait = ContextVar("may_wait", default=True)


class WouldWait(BaseException):
    """Reading needs another process. It is no Exception, which a scan would take for a failure."""
