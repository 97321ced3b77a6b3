"""Holding an eager PyTorch step within a capacity, by dropping activations and remaking them.

    rules       which operators can be replayed, and what they write
    conditions  the settings and the generators that a replay must restore
    values      a storage's contents, the call that makes them, and autograd's handles on them
    memory      where each value is, and replaying those that are gone
    tape        follows a step: which values there are, and how each is remade
    holding     which of them stay in memory: by a schedule, or else by evicting as the step goes
    estimates   the bytes and the seconds that a call will take
    history     a step as integers, for the planner
    schedule    the planner's answer
    governor    from step to step: when to plan, and what to tell the user

Only the first five bear on results. A wrong choice in the others costs memory or time.
"""
