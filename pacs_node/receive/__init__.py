"""The DICOM port."""
