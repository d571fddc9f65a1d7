"""What surrounds the loop: its folder, its schedule, its signals and what it shows."""
