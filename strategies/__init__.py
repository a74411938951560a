"""The sample strategies, their bases and the sizer."""
