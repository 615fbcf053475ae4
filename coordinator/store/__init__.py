"""The fleet's SQLite file: all SQL, its typed rows, migrations and repair."""
