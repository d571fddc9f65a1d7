"""The parts of the command `measure`."""
