"""The controller's operations on rolling captures, whose files the web UI cannot open."""

from typing import Annotated

from pydantic import Field

from appliance.capture import folders
from appliance.capture.folders import Found
from appliance.daemon.rpc.chain_operations import Name
from appliance.daemon.rpc.registry import Descriptor, quick

_Number = Annotated[int, Field(ge=0, lt=1 << 64)]


@quick
def find_captured(chain: Name, flow_id: _Number) -> Found:
    return folders.find(chain, flow_id)


@quick
def open_capture_segment(chain: Name, number: _Number) -> Descriptor:
    return Descriptor(folders.open_segment(chain, number))
