// The table of all tensors. Its caption says which rows it holds, on the screen and on paper.

const ROWS_AT_A_TIME = 1000;
const PRINTED_ROWS = 100;

const alphabet = new Intl.Collator("en", { numeric: true });

/** For each column, a tensor's cell and the ascending order of two tensors. */
function columnsOf(plan) {
  const text = (of) => ({ cell: of, order: (a, b) => alphabet.compare(of(a), of(b)) });
  const number = (of) => ({ cell: (t) => commas(of(t)), order: (a, b) => Number(of(a) - of(b)) });
  return {
    name: { ...text((tensor) => tensor.shortName), cell: linkTo },
    shape: text((tensor) => tensor.shape),
    operator: text((tensor) => tensor.operator),
    kind: text((tensor) => plan.kinds[tensor.kind].label),
    size: number((tensor) => tensor.size),
    pool: number((tensor) => tensor.pool),
    offset: number((tensor) => tensor.offset),
    lifetime: {
      cell: (tensor) => lifetime(plan, tensor),
      order: (a, b) => a.start - b.start || a.end - b.end,
    },
  };
}

class TensorTable {
  constructor(plan) {
    this.plan = plan;
    this.columns = columnsOf(plan);
    this.headings = [...document.querySelectorAll("[data-column]")];
    this.body = document.querySelector("#tensors tbody");
    for (const heading of this.headings) {
      heading.addEventListener("click", () => this.sortBy(heading));
    }
    byId("filters").addEventListener("input", () => this.refill());
    byId("filters").addEventListener("submit", (event) => event.preventDefault());
    byId("more").addEventListener("click", () => this.listMore());
    byId("modules")?.addEventListener("click", ({ target }) => {
      if (target.dataset.module) this.listModule(target.dataset.module);
    });
    // After Back, a browser fills the form in as it was, later than this runs and with no event.
    addEventListener("pageshow", () => this.refill());
    this.sortBy(document.querySelector("[data-column=size]"));
  }

  /** Sizes start with the largest, and the rest in ascending order. A second click turns it. */
  sortBy(heading) {
    const key = heading.dataset.column;
    const descends = heading.ariaSort ? heading.ariaSort === "ascending" : key === "size";
    for (const other of this.headings) other.ariaSort = null;
    heading.ariaSort = descends ? "descending" : "ascending";
    const { order } = this.columns[key];
    this.sorted = [...this.plan.tensors].sort(descends ? (a, b) => order(b, a) : order);
    this.refill();
  }

  /** List one module's tensors, and no others. */
  listModule(module) {
    byId("filters").reset();
    byId("filters").elements.module.value = module;
    this.refill();
    byId("tensors").scrollIntoView();
  }

  /** The filters that are set, each with its name in the caption and its test. */
  get filters() {
    const { text, kind, module, pool, peak } = byId("filters").elements;
    const chosen = (select, key) =>
      select?.value && {
        name: select.selectedOptions[0].text,
        keeps: (tensor) => tensor[key] === Number(select.value),
      };
    const query = text.value.trim();
    const found = query && new Set(findTensors(this.plan, query));
    return [
      query && { name: `"${query}"`, keeps: (tensor) => found.has(tensor) },
      chosen(kind, "kind"),
      module?.value && {
        name: module.value,
        keeps: (tensor) => `${tensor.module}.`.startsWith(`${module.value}.`),
      },
      chosen(pool, "pool"),
      peak.checked && { name: "live at the peak", keeps: (one) => isLive(one, this.plan.peak) },
    ].filter(Boolean);
  }

  refill() {
    const { filters, plan } = this;
    this.kept = this.sorted.filter((tensor) => filters.every(({ keeps }) => keeps(tensor)));
    const all = counted(plan.tensors.length, plan.noun);
    const names = filters.map(({ name }) => name).join(", ");
    byId("listed").value = names ? `${commas(this.kept.length)} of ${all}: ${names}.` : `${all}.`;
    byId("unprinted").value = this.onlyTheFirst(PRINTED_ROWS, "printed");
    this.body.replaceChildren();
    this.listMore();
  }

  listMore() {
    const { body, kept } = this;
    const first = body.rows.length;
    const next = kept.slice(first, first + ROWS_AT_A_TIME);
    body.append(...next.map((tensor, i) => this.row(tensor, first + i)));
    byId("unlisted").value = this.onlyTheFirst(body.rows.length, "listed");
    byId("more").hidden = body.rows.length === kept.length;
  }

  onlyTheFirst(count, verb) {
    return count < this.kept.length ? `Only the first ${commas(count)} are ${verb}.` : "";
  }

  row(tensor, position) {
    const cells = this.headings.map((heading) => {
      const key = heading.dataset.column;
      const cell = element("td", this.columns[key].cell(tensor));
      cell.className = key === "kind" ? "keyed" : heading.className;
      cell.dataset.label = heading.textContent;
      return cell;
    });
    const row = element("tr", ...cells);
    row.style.setProperty("--colour", `var(--${this.plan.kinds[tensor.kind].colour})`);
    row.classList.toggle("unprinted", position >= PRINTED_ROWS);
    return row;
  }
}
