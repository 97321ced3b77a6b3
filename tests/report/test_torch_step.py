"""The report of a real PyTorch step."""

import re

import torch
from playwright.sync_api import expect
from torch import nn

from onert_backend.hosts.torch import planned
from tests.report.reading import fact, number

WORDS = 20_000
WIDTH = 16


class Tagger(nn.Module):
    def __init__(self):
        super().__init__()
        self.encoder = nn.ModuleDict({"words": nn.Embedding(WORDS, WIDTH)})
        self.head = nn.Linear(WIDTH, 2)

    def forward(self, words):
        return self.head(self.encoder["words"](words))


def test_module_with_the_most_bytes_at_the_peak_and_its_share_are_on_the_first_screen(
    window, tmp_path
):
    model = Tagger()
    optimizer = torch.optim.SGD(model.parameters(), momentum=0.9)

    def run(words):
        optimizer.zero_grad()
        model(words).square().mean().backward()
        optimizer.step()

    with planned(run) as step:
        step(torch.arange(8))
        step.write_report(tmp_path / "step.html")
    table = 3 * 4 * WORDS * WIDTH  # the weight, its gradient and its momentum
    for medium in ("laptop", "phone"):
        page = window(medium)
        page.goto((tmp_path / "step.html").as_uri())
        share = table / step.stats.peak_bytes
        assert fact(page, "largest-module")[1] == f"encoder.words: {share:.1%} of the peak"
        assert number(page.locator("#modules .size").first.inner_text()) == table


def test_each_layer_of_two_models_has_its_own_row_and_recomputes_its_one_result(window, tmp_path):
    first, second = (nn.Sequential(*(nn.Tanh() for _ in range(6))) for _ in range(2))
    batch = torch.randn(1024, 64, requires_grad=True)

    def run():
        second(first(batch)).sum().backward()

    with planned(run, capacity=7 * batch.nbytes) as step:
        step()
        step.write_report(tmp_path / "step.html")
    page = window("laptop")
    page.goto((tmp_path / "step.html").as_uri())
    expect(page.locator("[name=module] option", has_text=re.compile(r"(^|\.)\d$"))).to_have_count(
        12
    )
    layers = page.locator("div.module:not(.whole, .headings) .recomputed").all_text_contents()
    assert set(layers) - {""} == {"1 tensor, 256.00 KiB"}
