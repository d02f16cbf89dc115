"""The one path from a study's files to its result. It imports no torch: the networks are passed in."""
