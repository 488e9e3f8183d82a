"""The parts of the book's Sphinx extension. Each module has a ``setup`` of its own."""
