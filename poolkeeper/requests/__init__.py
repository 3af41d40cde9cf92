"""What every front door goes through: the same requests, rights, reads and audit trail."""
