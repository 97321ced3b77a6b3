// The table of all tensors. Its caption says which rows it holds, on the screen and on paper.

const ROWS_AT_A_TIME = 1000;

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

  /** The filters that are set, each with its name in the caption and its test. */
  get filters() {
    const { text, kind, pool, peak } = byId("filters").elements;
    const chosen = (select, key) =>
      select?.value && {
        name: select.selectedOptions[0].text,
        keeps: (tensor) => tensor[key] === Number(select.value),
      };
    const holds = matcher(text.value);
    return [
      text.value.trim() && {
        name: `"${text.value.trim()}"`,
        keeps: (tensor) => holds(tensor.name) || holds(tensor.shortName),
      },
      chosen(kind, "kind"),
      chosen(pool, "pool"),
      peak.checked && { name: "live at the peak", keeps: (one) => isLive(one, this.plan.peak) },
    ].filter(Boolean);
  }

  refill() {
    const { filters } = this;
    this.kept = this.sorted.filter((tensor) => filters.every(({ keeps }) => keeps(tensor)));
    this.body.replaceChildren();
    this.listMore();
  }

  listMore() {
    const { body, kept, plan, filters } = this;
    const next = kept.slice(body.rows.length, body.rows.length + ROWS_AT_A_TIME);
    body.append(...next.map((tensor) => this.row(tensor)));
    const [listed, all] = [body.rows.length, counted(plan.tensors.length, plan.noun)];
    const names = filters.map(({ name }) => name).join(", ");
    const which = names ? `${commas(kept.length)} of ${all}: ${names}.` : `${all}.`;
    const cut = listed < kept.length ? ` Only the first ${commas(listed)} are listed.` : "";
    byId("listed").value = which + cut;
    byId("more").hidden = !cut;
  }

  row(tensor) {
    const cells = this.headings.map((heading) => {
      const key = heading.dataset.column;
      const cell = element("td", this.columns[key].cell(tensor));
      cell.className = key === "kind" ? "keyed" : heading.className;
      cell.dataset.label = heading.textContent;
      return cell;
    });
    const row = element("tr", ...cells);
    row.style.setProperty("--colour", `var(--${this.plan.kinds[tensor.kind].colour})`);
    return row;
  }
}
