"""What surrounds the loop: its folder, its timetable, its signals and what it shows."""
