"""The interface that a backend implements, and how plugins are found."""
