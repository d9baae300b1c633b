"""The names that the commands and the API take from rules/tuning_files."""

from appliance.rules.tuning_files.kinds import KINDS, Kind
from appliance.rules.tuning_files.lines import SIZE_MAX

__all__ = ["KINDS", "SIZE_MAX", "Kind"]
