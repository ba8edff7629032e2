"""What a result holds: its columns, its objects as they are now, and their matches."""
