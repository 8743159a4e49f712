"""The ways a file fails to open: it does not say enough, it is damaged, or it is another kind."""

import errno
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

from napari_ulm.data.errors import Cancelled, UlmError

T = TypeVar("T")

_REFUSED_BY_THE_SYSTEM = {errno.ENOENT, errno.EACCES, errno.EPERM, errno.EISDIR, errno.EMFILE}


class Unanswered(UlmError):
    """The file at `path` does not say something; `missing` describes each argument that would."""

    def __init__(self, path: Path, missing: Mapping[str, str]) -> None:
        super().__init__(path, dict(missing))
        self.path = path
        self.missing = dict(missing)

    def __str__(self) -> str:
        wanted = ", ".join(f"{name} ({hint})" for name, hint in self.missing.items())
        return f"{self.path.name} does not say enough to be read; give {wanted}."


class OtherKind(UlmError):
    """The file is sound, but holds no recording, map or table where one was asked for."""


def existing(path: str | Path) -> Path:
    """Return `path` in full, so that a lazy reader finds it from any working folder."""
    full = Path(path).expanduser().absolute()
    if not full.exists():
        raise UlmError(f"There is no file or folder {full}; check the path.")
    if full.is_file() and not full.stat().st_size:
        raise damaged(full, "it is empty")
    return full


def require_not_input(target: Path, source: Path | None) -> None:
    if source is None:
        return
    within_store = source.suffix == ".zarr" and target.resolve().is_relative_to(source.resolve())
    if within_store or source.resolve().is_relative_to(target.resolve()):
        raise UlmError(
            f"{target.name} is the input, which is never written to; choose another name."
        )


def damaged(path: Path, cause: str) -> UlmError:
    return UlmError(f"{path.name} is truncated or damaged ({cause}); copy or export it again.")


def require_bytes(path: Path, claimed: float, held: int) -> None:
    """Refuse a header that promises more than the file holds, before anything is allocated."""
    if claimed > held:
        raise damaged(path, f"its header claims {claimed:,.0f} bytes, but it holds {held:,}")


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn whatever a library raises on a broken file into one sentence that names the file."""
    try:
        yield
    except (UlmError, Cancelled, MemoryError):
        raise
    except Exception as error:
        if isinstance(error, OSError) and error.errno in _REFUSED_BY_THE_SYSTEM:
            raise UlmError(f"{path} cannot be read: {os.strerror(error.errno)}.") from error
        raise damaged(path, " ".join(str(error).split())[:160] or type(error).__name__) from error


def choose(path: Path, found: Mapping[str, T], variable: str | None) -> T:
    """Return the variable that was asked for, or the only one."""
    names = ", ".join(list(found)[:12]) + (" ..." if len(found) > 12 else "")
    if variable is None and len(found) > 1:
        raise Unanswered(path, {"variable": f"one of {names}"})
    if variable is None or "" in found:
        return next(iter(found.values()))
    if variable.strip("/") not in found:
        raise UlmError(f"{path.name} has no variable {variable!r} to use; choose from {names}.")
    return found[variable.strip("/")]
