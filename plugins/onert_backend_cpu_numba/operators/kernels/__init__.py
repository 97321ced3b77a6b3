"""The compiled loops. They trust their callers, who have checked every size."""
