"""The local store: one SQLite file that several processes write and any number read."""
