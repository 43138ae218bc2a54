"""A REST service that learns from a stream and knows how sure it is."""

__version__ = "0.1.0"
