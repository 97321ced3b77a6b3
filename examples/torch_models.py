"""The models that the PyTorch and ExecuTorch figures are measured on, with random weights."""

import torch
import transformers as hf

VOCABULARY, TOKENS, SIDE, CLASSES = 4000, 128, 224, 10
NAMES = ("MLP", "ResNet-18", "MobileNetV2", "GPT-2", "BERT")
TEXT_MODELS = ("GPT-2", "BERT", "Llama")
BATCHES = {"MLP": 1024, "ResNet-18": 8, "MobileNetV2": 8, "GPT-2": 16, "BERT": 16, "Llama": 16}
BATCHES |= {"tiny-GPT-2": 8, "LSTM": 16}  # One operator's own tensors fill most of their steps.
FULL_VOCABULARY, TIME_STEPS, FEATURES, UNITS = 50_257, 600, 8, 32

_TEXT = {
    "vocab_size": VOCABULARY,
    "num_hidden_layers": 4,
    "hidden_size": 256,
    "num_attention_heads": 4,
}


class FirstOutput(torch.nn.Module):
    """Makes a `transformers` model take one tensor and return one."""

    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, inputs):
        return self.model(inputs)[0]


class StackedLSTMs(torch.nn.ModuleList):
    def __init__(self):
        super().__init__(torch.nn.LSTM(width, UNITS) for width in (FEATURES, UNITS, UNITS, UNITS))

    def forward(self, inputs):
        for layer in self:
            inputs, _ = layer(inputs)
        return inputs


def build(name):
    """Return a model that maps one input to logits."""
    if name == "MLP":
        hidden = [
            torch.nn.Sequential(torch.nn.Linear(1024, 1024), torch.nn.ReLU(), torch.nn.Dropout(0.1))
            for _ in range(4)
        ]
        return torch.nn.Sequential(*hidden, torch.nn.Linear(1024, CLASSES))
    if name == "ResNet-18":
        config = hf.ResNetConfig(
            layer_type="basic", depths=[2] * 4, hidden_sizes=[64, 128, 256, 512], num_labels=CLASSES
        )
        return FirstOutput(hf.ResNetForImageClassification(config))
    if name == "MobileNetV2":
        config = hf.MobileNetV2Config(tf_padding=False, num_labels=CLASSES)
        return FirstOutput(hf.MobileNetV2ForImageClassification(config))
    if name == "GPT-2":
        config = hf.GPT2Config(**_TEXT, use_cache=False, bos_token_id=0, eos_token_id=0)
        return FirstOutput(hf.GPT2LMHeadModel(config))
    if name == "tiny-GPT-2":
        config = hf.GPT2Config(n_layer=2, n_embd=64, n_head=2, use_cache=False)
        return FirstOutput(hf.GPT2LMHeadModel(config))
    if name == "LSTM":
        return StackedLSTMs()
    if name == "BERT":
        return FirstOutput(hf.BertForMaskedLM(hf.BertConfig(**_TEXT, intermediate_size=1024)))
    config = hf.LlamaConfig(**_TEXT, intermediate_size=512, use_cache=False)
    return FirstOutput(hf.LlamaForCausalLM(config))


def backbone(name):
    """Return a text model without its output layer, and any other model whole."""
    model = build(name)
    return FirstOutput(model.model.base_model) if name in TEXT_MODELS else model


def batch_for(name, batch=None, side=SIDE):
    """Return random inputs and labels."""
    batch = batch or BATCHES[name]
    if name == "tiny-GPT-2":
        return tuple(torch.randint(FULL_VOCABULARY, (batch, TOKENS)) for _ in range(2))
    if name == "LSTM":
        return torch.randn(TIME_STEPS, batch, FEATURES), torch.randint(UNITS, (TIME_STEPS, batch))
    if name in TEXT_MODELS:
        return torch.randint(VOCABULARY, (batch, TOKENS)), torch.randint(
            VOCABULARY, (batch, TOKENS)
        )
    shape = (batch, 1024) if name == "MLP" else (batch, 3, side, side)
    return torch.randn(shape), torch.randint(CLASSES, (batch,))
