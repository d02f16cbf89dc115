"""The MONAI bundle. This file only lets the wheel ship it; a copy of the folder works without it."""
