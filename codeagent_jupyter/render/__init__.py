"""A turn for people to read: saved HTML, and lines of text where there is no widget."""
