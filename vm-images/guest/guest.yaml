# What the function guests are made of. Each front end and engine adds its own program to its role,
# and the build adds the libraries that those need.
kernel: linux-image-cloud-amd64
# There is no network driver among them, and the guest can load no others.
modules: [virtio_pci, virtio_blk, virtio_console, uio_pci_generic]
base:
  - busybox-static
  - libjansson4
  - libpython3-stdlib
  - librte-acl23
  - librte-hash23
  - librte-mempool-ring23
  - librte-net-virtio23
  - python3
