"""Names the person who runs a program, so that a label can say who gave it."""

import getpass
import os


def user_name() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # A container's user may have a number and no name.
        return f"user {os.getuid()}"
