"""Keeping an eager PyTorch step within a capacity, by dropping activations and recomputing them.

A *value* is the contents of a storage between two writes. To *replay* a call is to run it again.

These bear on results:

    replayable     the operators that are known to be safe to replay
    workspaces     those whose results include memory that only their backward pass can read
    rules          what each call writes, and whether it may be replayed
    global_state   the settings and the generator that a replay goes back to
    values         a value, and the call that recomputes it
    tape           follows a step's calls, and notes how to replay each
    saved_tensors  what autograd holds in place of the tensors that it saves
    store          where each value is, protecting it from writes, and recomputing it
    fingerprints   the check that what comes back is what was dropped
    interception   what a step does that no dispatch mode sees
    sharding       FSDP2's weights, which go away between the two passes
    loss           when cross-entropy is computed in strips, and its place in autograd
    strips         the arithmetic of that

A wrong choice in these costs only memory or time:

    eviction       which values stay in memory: by a schedule, or else by evicting as the step goes
    pricing        which to evict
    polling        noticing that the step has let go of a tensor
    estimates      the bytes and the seconds that a call will take
    scratch        the bytes that a few operators take beside their results
    history        a step as integers, for the planner
    schedule       the planner's answer
    capacity       from step to step: when to plan, and when to warn
    miss           what to say of a capacity that cannot be met
"""
