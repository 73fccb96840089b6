"""What a table's columns mean, and how they become features. Nothing here opens a file."""
