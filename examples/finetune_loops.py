"""Fine-tune DistilGPT2 with LoRA, in one of several loops, and print the peak memory.

From a clone:  python -m examples.finetune_loops buckets

Run it with --plain to compare. The tokens are random, since only their number matters here.
"""

import argparse
import json
import random
import tempfile
import time

import peft
import torch
import transformers as hf

from examples.train_torch import resident
from onert_backend.hosts.torch import planned

MODEL = "distilbert/distilgpt2"
BATCH, LONGEST = 2, 128
LENGTHS = {
    "fixed": [LONGEST],
    "varying": range(64, LONGEST + 1),
    "buckets": [64, 96, LONGEST],
    "evaluation": [LONGEST],
}
LOOPS = (*LENGTHS, "trainer")
STEPS_BETWEEN_EVALUATIONS = 3
ACCUMULATED_STEPS = 2


def build():
    # A processor with no instructions for bfloat16 would take minutes for each step.
    dtype = torch.bfloat16 if torch.ops.mkldnn._is_mkldnn_bf16_supported() else torch.float32
    model = hf.AutoModelForCausalLM.from_pretrained(MODEL, dtype=dtype, use_cache=False)
    adapters = peft.LoraConfig(r=8, target_modules=["c_attn"], fan_in_fan_out=True)
    return peft.get_peft_model(model, adapters).train()


def tokens(model, *shape):
    return torch.randint(model.config.vocab_size, shape)


def own_loop(model, loop, steps, wrap):
    """Train in a loop of our own, and return the last loss."""
    optimizer = torch.optim.AdamW(weight for weight in model.parameters() if weight.requires_grad)

    @wrap
    def step(inputs):
        optimizer.zero_grad()
        loss = model(inputs, labels=inputs).loss
        loss.backward()
        optimizer.step()
        return loss.item()

    for number in range(1, steps + 1):
        loss = step(tokens(model, BATCH, random.choice(LENGTHS[loop])))
        if loop == "evaluation" and number % STEPS_BETWEEN_EVALUATIONS == 0:
            inputs = tokens(model, 2 * BATCH, LONGEST)
            with torch.no_grad():
                model.eval()(inputs, labels=inputs)
            model.train()
    return loss


def trainer_loop(model, steps, wrap):
    """Train in the Trainer with accumulated gradients, and return the mean loss."""
    rows = [{"input_ids": row, "labels": row} for row in tokens(model, BATCH * steps, LONGEST)]
    with tempfile.TemporaryDirectory() as folder:
        arguments = hf.TrainingArguments(
            folder,
            per_device_train_batch_size=BATCH,
            gradient_accumulation_steps=ACCUMULATED_STEPS,
            num_train_epochs=1,
            save_strategy="no",
            disable_tqdm=True,
            use_cpu=True,
        )
        trainer = hf.Trainer(model, arguments, train_dataset=rows)
        trainer.training_step = wrap(trainer.training_step)
        return trainer.train().training_loss


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("loop", choices=LOOPS)
    parser.add_argument("--plain", action="store_true", help="do without onert-backend")
    parser.add_argument("--steps", type=int, default=8)
    options = parser.parse_args()
    history = []

    def wrap(step):
        if options.plain:
            return step
        step = planned(step)

        def watched(*arguments, **keywords):
            result = step(*arguments, **keywords)
            history.append(vars(step.stats))
            return result

        return watched

    hf.set_seed(0)
    model, started = build(), time.process_time()
    if options.loop == "trainer":
        loss = trainer_loop(model, options.steps, wrap)
    else:
        loss = own_loop(model, options.loop, options.steps, wrap)
    result = {"peak": resident("VmHWM"), "cpu_seconds": time.process_time() - started}
    print(json.dumps(result | {"dtype": str(model.dtype), "loss": loss, "stats": history}))


if __name__ == "__main__":
    main()
