"""Lines, tables and language names as people save them, and files that appear whole. Needs no torch."""
