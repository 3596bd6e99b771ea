"""Users' tables and GIS files, read as they were meant."""
