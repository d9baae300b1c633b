"""What the requests about rule sets and about lists have in common."""

from pydantic import BaseModel, Field

from webui.api.routing import Body, Number

_BASED_ON = "Fail unless this is the newest version."
_REVIEWED = "Fail unless this is still the `digest` of its standing."


class WhichSource(BaseModel):
    source: str = Field(max_length=200)


class FeedSettings(Body):
    url: str = Field(max_length=8192)
    token: str = Field(default="", max_length=8192, description="Its Authorization header.")
    checksum: str = Field(default="auto", max_length=64)
    every_hours: float | None = None
    applies: bool = False
    label: str | None = None


class Updating(Body):
    force: bool = False


class Versions(BaseModel):
    old: Number | None = None
    new: Number | None = None


class BasedOn(BaseModel):
    based_on: Number | None = Field(default=None, description=_BASED_ON)


class SetApplying(BaseModel):
    version: Number | None = Field(default=None, description=_BASED_ON)
    reviewed: str | None = Field(default=None, max_length=64, description=_REVIEWED)


class SetRollback(Body):
    version: Number
    based_on: Number | None = Field(default=None, description=_BASED_ON)
    reviewed: str | None = Field(default=None, max_length=64, description=_REVIEWED)
    applies: bool = Field(default=True, description="false saves it, and changes no chain.")
