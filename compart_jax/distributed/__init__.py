"""Devices, the mesh over them, and the hosts that hold them."""
