"""The facts: studies, series, findings, reports, deliveries, users and running nodes."""
