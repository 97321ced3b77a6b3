"""Keeping an eager PyTorch step within a capacity, by dropping activations and recomputing them.

A *value* is the contents of a storage between two writes. To *replay* a call is to run it again.

These bear on results:

    replayable     the operators that are known to be safe to replay
    rules          what each call writes, and whether it may be replayed
    global_state   the settings and the generator that a replay goes back to
    values         a value, and the call that recomputes it
    tape           follows a step's calls, and notes how to replay each
    saved_tensors  what autograd holds in place of the tensors that it saves
    store          where each value is, protecting it from writes, and recomputing it
    fingerprints   the check that what comes back is what was dropped
    interception   what a step does that no dispatch mode sees

A wrong choice in these costs only memory or time:

    eviction       which values stay in memory: by a schedule, or else by evicting as the step goes
    estimates      the bytes and the seconds that a call will take
    history        a step as integers, for the planner
    schedule       the planner's answer
    capacity       from step to step: when to plan, and what to tell the user
"""
