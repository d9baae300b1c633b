"""Adds to the wheel all that the data plane is built from. pyproject.toml describes the rest.

pip compiles nothing, so it needs no system package. appliance/host/native.py does that later.
"""

import shutil
from pathlib import Path

from setuptools import setup
from setuptools.command.build_py import build_py

FOLDERS = ("dataplane", "packer", "requirements", "scripts", "vm-images")


class BuildWithSource(build_py):
    def run(self) -> None:
        if self.editable_mode:
            return super().run()
        # pip builds in the checkout, and would pack whatever an earlier release has left here.
        shutil.rmtree(self.build_lib, ignore_errors=True)
        super().run()
        source = Path(self.build_lib) / "appliance" / "source"
        for folder in FOLDERS:
            shutil.copytree(folder, source / folder, ignore=shutil.ignore_patterns("__pycache__"))


setup(cmdclass={"build_py": BuildWithSource})
