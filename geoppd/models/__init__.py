"""What an object looks like, and the file that stores it."""
