"""A DICOM node that analyzes brain MRI studies and sends structured reports. For research use only."""

__version__ = "0.3.0"
