"""Errors that are shown to the user as they are. Each names its cause and its cure."""

from dataclasses import dataclass

Location = tuple[str | int, ...]


class FieldError(ValueError):
    """A fault that is found in a whole, and lies in one of its parts."""

    def __init__(self, location: Location, message: str) -> None:
        super().__init__(message)
        self.location = location


@dataclass(frozen=True)
class Diagnosis:
    """What is wrong, and what to do about it. Neither ends with a full stop."""

    cause: str
    cure: str = ""

    def __str__(self) -> str:
        return f"{self.cause}. {self.cure}" if self.cure else self.cause


class TandemError(Exception):
    """Something went wrong that is not the input's fault."""

    exit_status = 1

    def __init__(self, cause: str, cure: str = "", *, field: str = "") -> None:
        """A form shows the error beside the `field` of that name."""
        self.diagnosis, self.field = Diagnosis(cause, cure), field
        super().__init__(str(self.diagnosis))


class BadInputError(TandemError):
    """A file, field or argument is wrong."""

    exit_status = 2


class NotFoundError(BadInputError):
    """There is nothing of that name."""


class ConflictError(BadInputError):
    """The request does not fit the present state, which someone else may have changed."""
