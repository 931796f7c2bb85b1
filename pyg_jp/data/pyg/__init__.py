"""Reads PyG objects as a schema and events, and writes splits back into such objects."""
