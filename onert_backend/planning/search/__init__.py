"""The search that improves on the packers, and can prove a plan the smallest."""
