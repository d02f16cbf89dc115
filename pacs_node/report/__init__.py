"""From a result to DICOM objects."""
