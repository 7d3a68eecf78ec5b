from tests.browser import chromium, console, page  # noqa: F401
