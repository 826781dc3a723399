"""What any part may use: errors, files, tables, units and MPI. It knows no mechanics."""
