"""Changes one thing in a file's text, and leaves every other character as it was. Bad text raises `ValueError`."""
