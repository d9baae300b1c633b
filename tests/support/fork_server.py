"""What the server of forks.py does once, so that no command has to."""

import gc
import importlib

from pydantic import BaseModel


def _build(model):
    """Some models build their validators only at their first use."""
    for each in model.__subclasses__():
        each.model_rebuild(raise_errors=False)
        _build(each)


for name in ("appliance.cli", "forks", "pytest"):  # each fork imports pytest's script
    importlib.import_module(name)
_build(BaseModel)
gc.freeze()  # or a collection in a fork would copy every page
