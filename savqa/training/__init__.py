"""The one loop, the tasks it trains, and the run folder."""
