# The appliance with a demo client and server. Run `sudo make box`, then `vagrant up`.
require "json"

box = File.expand_path("build/appliance/tandem.box", __dir__)
built = File.exist?("#{box}.json")
abort "error: there is no box yet. Run `sudo make box`." if !built && ARGV.include?("up")

kvm = File.exist?("/dev/kvm") && File.read("/proc/cpuinfo").match?(/\b(vmx|svm)\b/)

Vagrant.configure("2") do |config|
  # Vagrant imports a name only once, so each build has its own.
  config.vm.box = built ? "tandem-#{JSON.parse(File.read("#{box}.json"))["sha256"][0, 12]}" : "tandem"
  config.vm.box_url = box
  config.vm.box_check_update = false
  config.vm.boot_timeout = 900
  config.vm.synced_folder ".", "/vagrant", disabled: true
  config.vm.allow_fstab_modification = false

  # The management port.
  config.vm.network "forwarded_port", guest: 8443, host: 8443, host_ip: "127.0.0.1"

  # After the management NIC come the appliance's inside and outside, then the client's and the
  # server's. Only the chain joins these two networks, and the host has no address on them.
  %w[inside outside inside outside].each do |side|
    config.vm.network "private_network",
                      libvirt__network_name: "tandem-#{side}",
                      libvirt__forward_mode: "veryisolated",
                      libvirt__dhcp_enabled: false,
                      auto_config: false
  end

  config.vm.provider "libvirt" do |libvirt|
    libvirt.cpus = 2
    libvirt.memory = 4096
    libvirt.graphics_type = "none"
    libvirt.storage :file, size: "2G", serial: "tandem-state"
    if kvm
      libvirt.driver = "kvm"
      libvirt.cpu_mode = "host-passthrough"
    else
      # Just what DPDK needs. On an Intel model, Linux's page-table isolation slows emulation down.
      libvirt.driver = "qemu"
      libvirt.cpu_mode = "custom"
      libvirt.cpu_model = "qemu64"
      %w[ssse3 sse4.1 sse4.2 popcnt].each { |name| libvirt.cpu_feature name: name, policy: "require" }
      # Or the appliance would take emulated AMD-V for nested KVM. Without `nested`, vagrant-libvirt
      # drops these two features, and leaves the model's own on.
      libvirt.nested = true
      %w[svm vmx].each { |name| libvirt.cpu_feature name: name, policy: "disable" }
    end
  end

  config.vm.provision "shell", inline: "tandem-demo"
  config.vm.provision "shell", inline: "tandem users link | sed 's|.*/login|Log in at https://127.0.0.1:8443/login|'"
end
