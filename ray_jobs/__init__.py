"""Ray around the one loop. Only this package imports ray."""
