"""What each operator's kernel needs of the arena, what it demands, and what sharing it allows."""
