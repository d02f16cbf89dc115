"""The files of the data directory: received objects, masks, reports and the audit trail."""
