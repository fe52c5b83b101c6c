"""Running a series: sharing out its frames, writing them safely, and resuming."""
