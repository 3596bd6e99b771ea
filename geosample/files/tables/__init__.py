"""Reading users' tables and GIS files."""
