"""What the commands return, with all their wording and formatting: text, JSON, the HTML page and test data.

Advice names an option as `errors.py` describes.
"""

# Of every report's JSON. Adding a key does not raise it.
FORMAT = 1
