"""What the requests about rule sets and about lists have in common."""

from pydantic import BaseModel, Field

from webui.api.routing import Body, Number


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


class SetRollback(Body):
    version: Number
