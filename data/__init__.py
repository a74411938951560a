"""Sample prices, the file reader and the feed."""
