"""VTK's XML files."""
