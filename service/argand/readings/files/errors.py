"""The failure that costs a whole file, where `Rejected` costs one row."""


class FileError(Exception):
    """The file cannot be read, or not without guessing. The message is one line, for the user."""
