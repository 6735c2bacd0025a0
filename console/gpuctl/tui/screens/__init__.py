"""One file for each tab and page."""
