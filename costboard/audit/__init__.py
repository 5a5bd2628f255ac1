"""The audit log: who changed what, from what, and when."""
