"""The one verdict, the choice of levers under a capacity, and the advice."""
