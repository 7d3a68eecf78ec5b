"""What an export, an import or a merge did."""
