"""Each mapped shard holds a file descriptor, and systems start a process with as few as 256."""

from contextlib import suppress

_WANTED = (10_240, 1 << 16)  # Some releases of macOS refuse more than the first, whatever their hard limit says.


def allow_open_files() -> None:
    """Raise this process's limit, as far as it may."""
    with suppress(ImportError, ValueError, OSError):
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        for wanted in _WANTED:
            if 0 <= soft < wanted:
                resource.setrlimit(resource.RLIMIT_NOFILE, (wanted if hard < 0 else min(wanted, hard), hard))
