"""The mathematics: numbers in, numbers out. Models are immutable, so learning returns a new one."""
