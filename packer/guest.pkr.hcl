# Makes one function guest. `tandem images build` prepares the files that it names, and runs it.
#
# The guest installs its role from payload.img and powers off. Nothing logs in, so the image never
# holds an SSH server, a password or a key.

variable "accelerator" {
  type = string
}

variable "cpu" {
  type = string
}

variable "disk_mb" {
  type = number
}

source "qemu" "guest" {
  accelerator      = var.accelerator
  communicator     = "none"
  disk_image       = true
  disk_size        = "${var.disk_mb}M"
  format           = "qcow2"
  headless         = true
  iso_checksum     = "none"
  iso_url          = "base.img"
  machine_type     = "q35"
  memory           = 512
  output_directory = "output"
  shutdown_timeout = "45m"
  vm_name          = "disk.qcow2"
  boot_wait        = "1ms"
  qemuargs = [
    ["-nodefaults"],
    ["-no-reboot"],
    ["-cpu", var.cpu],
    ["-kernel", "vmlinuz"],
    ["-initrd", "initrd.img"],
    ["-append", "console=ttyS0 quiet panic=-1 mitigations=off no_timer_check -- provision"],
    ["-serial", "file:console.log"],
    ["-drive", "file=output/disk.qcow2,if=virtio,format=qcow2,cache=unsafe,discard=unmap"],
    ["-drive", "file=payload.img,if=virtio,format=raw,readonly=on"],
  ]
}

build {
  sources = ["source.qemu.guest"]
}
