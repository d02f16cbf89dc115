"""From image files to volumes. Nothing here imports torch or MONAI, so the node can use it freely."""
