"""Builds the Vagrant box: the appliance, with Vagrant's account and a demo."""

import shutil
from pathlib import Path

from appliance.core.errors import TandemError
from appliance.core.progress import Progress
from appliance.host import native
from appliance.images import appliance, cache

BOX = "tandem.box"


def insecure_key() -> Path:
    """The public half of the key with which Vagrant first logs in to any box."""
    for gems in ("/usr/share/rubygems-integration/all/gems", "/opt/vagrant/embedded/gems/gems"):
        for key in Path(gems).glob("vagrant-[0-9]*/keys/vagrant.pub"):
            return key
    raise TandemError("the box needs Vagrant's public key. Run `apt-get install vagrant`")


def build(base: appliance.Appliance, progress: Progress) -> Path:
    """The box is in the cache."""
    source = native.shared("vm-images") / "vagrant"
    template = "appliance-box.pkr.hcl"

    def make(draft: Path) -> None:
        progress("Packer is making the box", 0, None)
        work = draft / "work"
        payload = Path(shutil.copytree(source, work / "payload"))
        shutil.copy(insecure_key(), payload)
        appliance.provision(template, work, base.image, base.system, payload)
        (work / BOX).rename(draft / BOX)
        shutil.rmtree(work)

    inputs = (str(base.image), source, insecure_key(), native.shared("packer") / template)
    return cache.made("box", cache.digest(*inputs, Path(__file__)), make) / BOX
