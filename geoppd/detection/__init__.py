"""From one image and its settings to its objects."""
