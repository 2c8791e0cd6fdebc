"""Refusing an output path before the work is done, and not after."""

import os
import tempfile
from collections.abc import Iterable, Mapping
from pathlib import Path

from irl_opt.core.errors import InputError


def check_outputs(outputs: Mapping[str, Path], inputs: Iterable[Path]) -> None:
    """Each output, keyed by its option, must be writable, and no input or other output."""
    taken = {_identity(path): "an input of this run" for path in inputs}
    for flag, path in outputs.items():
        try:
            if _is_stream(path):
                continue
            if _identity(path) in taken:
                reason = f"it is {taken[_identity(path)]}, and would be overwritten"
            else:
                reason = _obstacle(path)
        except OSError as error:
            reason = str(error.strerror)
        if reason:
            raise InputError(f"{flag}: cannot write {path}: {reason}; choose another path")
        taken[_identity(path)] = f"also the file for {flag}"


def _is_stream(path: Path) -> bool:
    return path.exists() and not (path.is_file() or path.is_dir())


def _identity(path: Path) -> object:
    """The same for every name of one file: through links, and in either case where that is so."""
    try:
        found = path.stat()
    except (OSError, ValueError):
        return os.path.normcase(os.path.realpath(path))
    return found.st_dev, found.st_ino


def _obstacle(path: Path) -> str:
    folder = Path(os.path.realpath(path)).parent
    if path.is_dir():
        return "it is a folder"
    if not folder.is_dir():
        return f"there is no folder {path.parent}"
    if path.exists() and not os.access(path, os.W_OK):
        return "it is read-only"
    tempfile.TemporaryFile(dir=folder).close()
    return ""
