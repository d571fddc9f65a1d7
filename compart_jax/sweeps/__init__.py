"""The parts of a sweep: an experiment's design, its runs and their names, and what its folder records."""
