"""A DICOM node that analyzes brain MRI studies and sends structured reports. For research use only."""

__version__ = "0.2.0"
PRODUCT = "pacs-node brain tumor AI"
"""The Manufacturer's Model Name of every object that the node writes, by which it knows them if they come back."""
