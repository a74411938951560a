"""Running backtrader: the faster loop, recording, and pickling for workers."""
