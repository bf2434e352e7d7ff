"""Where threads are kept: the ledger, pushed files, or memory."""
