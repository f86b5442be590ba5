"""The account to use where root will not do: PostgreSQL refuses to run as root, and file modes do not bind it."""

import os
import pwd


def unprivileged() -> tuple[int, int] | None:
    """The user and group ids to switch to, or `None` if this process is not root."""
    if os.geteuid() != 0:
        return None
    nobody = pwd.getpwnam("nobody")
    return nobody.pw_uid, nobody.pw_gid
