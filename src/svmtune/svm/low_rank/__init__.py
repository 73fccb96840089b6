"""The backend that restricts the function to a few thousand landmark rows."""
