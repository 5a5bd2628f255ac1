"""Costboard's answers as tools of the Model Context Protocol, for AI assistants."""
