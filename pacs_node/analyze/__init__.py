"""Running a bundle in a process of its own."""
