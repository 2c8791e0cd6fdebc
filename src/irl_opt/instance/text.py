"""Reading a file as text."""

from pathlib import Path

from irl_opt.core.errors import InputError
from irl_opt.instance import limits


def read_text(path: Path, key: str = "", limit: int = limits.DATA_BYTES) -> str:
    """The text of a file in UTF-8, UTF-16 or Windows-1252. `key` is the place that names it."""
    from charset_normalizer import from_bytes

    failure = f"{key}: cannot read {path}" if key else f"cannot read {path}"
    try:
        size = path.stat().st_size
        if not path.is_file():
            raise InputError(f"{failure}: it is not an ordinary file; give the path of one")
        if size > limit:
            raise InputError(f"{failure}: its {size:,} bytes pass the limit of {limit:,}")
        content = path.read_bytes()
    except InputError:
        raise
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", None) or error
        hint = " (a relative one starts at the instance file's folder)" if key else ""
        raise InputError(f"{failure}: {reason}; check the path{hint}") from None
    # Tables and maps are not prose, so the sample by which prose is judged is cut to nothing.
    encodings = ["utf_8", "utf_16", "cp1252"]
    match = from_bytes(
        content,
        steps=1,
        chunk_size=1,
        threshold=100,
        cp_isolation=encodings,
        preemptive_behaviour=False,
    ).best()
    if match is None or "\0" in str(match):
        raise InputError(f"{failure}: it is not text; save it as plain text or CSV, in UTF-8")
    return str(match)
