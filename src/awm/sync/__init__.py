"""Sharing notes through a folder of Markdown files."""
