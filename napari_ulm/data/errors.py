"""Errors whose message is one sentence for the user: the cause, then the cure."""


class UlmError(ValueError):
    """Input that cannot be used. The docks and the CLI show the message without a traceback."""


class Cancelled(Exception):
    """Raised by a progress callback to stop the work that called it."""


def explain(error: BaseException) -> str:
    """Return the one sentence that the user sees for `error`."""
    if isinstance(error, UlmError):
        return str(error)
    if isinstance(error, MemoryError):
        return "There is not enough memory for this; use fewer frames or a coarser grid."
    if isinstance(error, OSError) and error.strerror:
        where = f" ({error.filename})" if error.filename else ""
        return f"{error.strerror}{where}; check the path, its permissions and the free space."
    detail = " ".join(str(error).split())
    return f"This is a fault in napari-ulm, please report it: {type(error).__name__}: {detail}"
