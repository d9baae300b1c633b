"""The base of all that members store in etcd, or say to each other."""

from pydantic import ConfigDict

from appliance.core.models import Model

FORMAT = 1


class Record(Model):
    """Members of adjacent releases read each other's, so a field that is unknown is ignored."""

    model_config = ConfigDict(extra="ignore")

    format: int = FORMAT
