"""What a device keeps in its home folder, and how it is brought up to date."""
