"""Files and folders: atomic writes, hashes, records, tables, and which process writes them."""
