"""What a translation must keep of its source, and how that is checked and mended."""
