"""One reader for each format that users' text comes in."""
