"""`make bench DATA=FOLDER`: every timing that docs/performance.md gives."""
