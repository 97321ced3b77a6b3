"""A scheduled model: its values, its instructions, the passes over them, and their proof."""
