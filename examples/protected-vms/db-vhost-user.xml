<interface type="vhostuser">
  <mac address="52:54:00:00:00:12"/>
  <source type="unix" path="/var/lib/tandem-sockets/db.sock" mode="server"/>
  <model type="virtio"/>
  <alias name="ua-protected"/>
</interface>
