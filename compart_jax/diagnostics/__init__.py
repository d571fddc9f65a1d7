"""What can be known before a run is paid for: its compiled step, and whether the hardware works."""
