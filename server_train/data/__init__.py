"""Files as people have them, to one `Dataset`."""
