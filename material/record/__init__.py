"""What a material is and where it came from, as typed records."""
