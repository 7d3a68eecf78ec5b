import pytest

from awm import Note

NOTES = [
    ("Upload cap", "Uploads are capped at 75 MB, because video receipts are large."),
    ("Rounding", "Invoices round half to even, so that totals do not drift."),
    ("Deploy window", "Production deploys go out on Tuesdays before noon."),
    ("Session length", "A login expires after 15 minutes without activity."),
    ("Queue", "Background jobs run on RabbitMQ, with three retries."),
    ("Currency", "All amounts are stored as integer cents."),
    ("Logging", "Logs are written as JSON and kept for thirty days."),
    ("Email", "Receipts are sent through Postmark."),
    ("Search", "The customer search uses a trigram index."),
    ("Fonts", "PDF invoices embed the Inter typeface."),
]


@pytest.fixture
def notes(memory):
    """A small project's notes, by concept."""
    return {engram.concept: engram for engram in memory.write_many(Note(*note) for note in NOTES)}
