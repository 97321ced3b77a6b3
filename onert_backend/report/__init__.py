"""The HTML report, and the facts about a plan that it shares with the terminal."""
