"""Writing masks, tables and the audit trail."""
