# The appliance, from a partitioned disk that holds its system. `make appliance` runs this.

variable "accelerator" { type = string }
variable "cpu" { type = string }
variable "disk" { type = string }
variable "disk_mb" { type = string }
variable "kernel" { type = string }
variable "initrd" { type = string }
# A file system whose /provision the guest runs.
variable "payload" { type = string }

source "qemu" "appliance" {
  iso_url          = var.disk
  iso_checksum     = "none"
  disk_image       = true
  disk_size        = "${var.disk_mb}M"
  skip_resize_disk = true
  format           = "qcow2"
  disk_compression = true
  output_directory = "output"
  vm_name          = "disk.qcow2"

  # Several times faster than zlib, both to build and to boot.
  qemu_img_args {
    convert = ["-o", "compression_type=zstd"]
  }

  accelerator      = var.accelerator
  memory           = 1024
  headless         = true
  communicator     = "none"
  boot_wait        = "1s"
  shutdown_timeout = "30m"
  qemuargs = [
    ["-cpu", var.cpu],
    ["-drive", "file=output/disk.qcow2,if=virtio,format=qcow2,cache=unsafe"],
    ["-drive", "file=${var.payload},if=virtio,format=raw,readonly=on"],
    ["-kernel", var.kernel],
    ["-initrd", var.initrd],
    ["-append", "console=ttyS0 quiet panic=-1 root=/dev/vda1 rw init=/bin/sh -- -c \"mount -r /dev/vdb /mnt && exec /mnt/provision\""],
    ["-serial", "file:console.log"],
    ["-no-reboot"],
  ]
}

build {
  sources = ["source.qemu.appliance"]
}
