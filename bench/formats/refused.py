"""How a format of rows says that one row cannot be graded."""


class Refused(Exception):
    """The row is valid, but cannot be graded correctly here. Its task is listed, with this message as the reason."""
