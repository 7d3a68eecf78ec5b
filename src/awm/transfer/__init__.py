"""Moving memories between stores and files: export, import, backups and sync."""
