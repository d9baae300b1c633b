"""Builds disk images from what vm-images/ and packer/ describe."""
