"""The exception that commands and nodes report by its message, without a traceback."""


class InputError(Exception):
    """An input or a parameter is invalid. The message names the file, topic or parameter, and the cause."""
