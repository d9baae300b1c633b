<!-- The appliance as a libvirt domain. docs/reference/appliance.md says how to make its disks. -->
<domain type="kvm">
  <name>tandem</name>
  <memory unit="GiB">4</memory>
  <vcpu>2</vcpu>
  <os>
    <type arch="x86_64" machine="q35">hvm</type>
    <boot dev="hd"/>
  </os>
  <features>
    <acpi/>
    <apic/>
  </features>
  <!-- Passes on SSE 4.2, and nested KVM if the host allows it. -->
  <cpu mode="host-passthrough"/>
  <devices>
    <disk type="file" device="disk">
      <driver name="qemu" type="qcow2"/>
      <source file="/var/lib/libvirt/images/tandem-appliance.qcow2"/>
      <target dev="vda" bus="virtio"/>
    </disk>
    <disk type="file" device="disk">
      <driver name="qemu" type="qcow2"/>
      <source file="/var/lib/libvirt/images/tandem-state.qcow2"/>
      <target dev="vdb" bus="virtio"/>
      <serial>tandem-state</serial>
    </disk>
    <!-- Leave this one out to set the appliance up on its console. -->
    <disk type="file" device="disk">
      <driver name="qemu" type="raw"/>
      <source file="/var/lib/libvirt/images/tandem-seed.iso"/>
      <target dev="vdc" bus="virtio"/>
      <readonly/>
    </disk>

    <!-- The order counts: management, inside, outside. -->
    <interface type="network">
      <source network="default"/>
      <model type="virtio"/>
    </interface>
    <interface type="bridge">
      <source bridge="br-inside"/>
      <model type="virtio"/>
    </interface>
    <interface type="bridge">
      <source bridge="br-outside"/>
      <model type="virtio"/>
    </interface>

    <serial type="pty">
      <log file="/var/log/libvirt/qemu/tandem-console.log"/>
    </serial>
    <rng model="virtio">
      <backend model="random">/dev/urandom</backend>
    </rng>
  </devices>
</domain>
