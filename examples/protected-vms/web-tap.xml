<interface type="ethernet">
  <mac address="52:54:00:00:00:11"/>
  <target dev="web0"/>
  <model type="virtio"/>
</interface>
