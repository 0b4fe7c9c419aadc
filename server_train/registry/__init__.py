"""The registry: SDs, tokens and events in SQLite, published as signed files and served over HTTP."""
