"""The parts of `compare`: who takes part, on which pictures, and the process that each one runs in."""
