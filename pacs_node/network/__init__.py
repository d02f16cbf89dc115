"""DICOM associations, for receiving and sending alike."""
