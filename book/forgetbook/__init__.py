"""What single chapters of the book need. A module has its chapter's name."""
