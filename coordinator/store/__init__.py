"""The fleet's SQLite file: all SQL, its migrations, backup and repair."""
