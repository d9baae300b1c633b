"""Errors that are shown to the user as they are. Each names its cause and its cure."""


class TandemError(Exception):
    """Something went wrong that is not the input's fault."""

    exit_status = 1


class BadInputError(TandemError):
    """A file, field or argument is wrong."""

    exit_status = 2


class NotFoundError(BadInputError):
    """There is nothing of that name."""


class ConflictError(BadInputError):
    """The request does not fit the present state, which someone else may have changed."""
