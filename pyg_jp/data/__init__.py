"""From tables and PyG objects to plain lists of links."""
