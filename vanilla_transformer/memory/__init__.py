"""A translation memory: exact matches, and similar pairs whose decoder states vote on each next token."""
