"""Decodes a platform's records into documents: plain dicts and lists, whatever the format was."""
