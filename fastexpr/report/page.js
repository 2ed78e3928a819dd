"use strict";
// Cells are only ever set through textContent, so that no name can become markup.
const PAGE = 25;
const byName = new Intl.Collator("en", { numeric: true }).compare;

function shown(column, row) {
  const value = column.values[row];
  if (column.texts) return value;
  if (Number.isNaN(value)) return "";
  if (column.whole || Math.abs(value) >= 100) return Math.round(value).toLocaleString("en");
  return value && Math.abs(value) < 0.001 ? value.toExponential(1) : value.toPrecision(3);
}

// Missing values go last, whichever the direction.
function comparing({ values, texts }, sign) {
  const missing = (value) => value === "" || Number.isNaN(value);
  const compare = texts ? byName : (a, b) => (a > b) - (a < b);
  return (a, b) => missing(values[a]) - missing(values[b]) || sign * compare(values[a], values[b]);
}

function start(section) {
  const find = (selector) => section.querySelector(selector);
  const { columns, marked } = JSON.parse(find("script").textContent);
  for (const column of columns) column.values = column.texts || column.numbers.split(",").map(Number);
  const highlighted = new Set(marked);
  const searched = columns.filter((column) => column.texts);
  const order = columns[0].values.map((_, row) => row);
  let rows = order;
  let first = 0;

  function draw(from) {
    first = from;
    const last = Math.min(first + PAGE, rows.length);
    find("tbody").replaceChildren();
    for (const row of rows.slice(first, last)) {
      const line = find("tbody").insertRow();
      line.classList.toggle("marked", highlighted.has(row));
      for (const column of columns) {
        const cell = line.insertCell();
        cell.textContent = shown(column, row);
        cell.classList.toggle("number", !column.texts);
        if (column.texts) cell.title = cell.textContent; // A long name is cut short.
      }
    }
    const [a, b, n] = [first + 1, last, rows.length].map((count) => count.toLocaleString("en"));
    find("[role=status]").textContent = rows.length ? `Rows ${a} to ${b} of ${n}` : "No row matches";
    find(".previous").disabled = first === 0;
    find(".next").disabled = last === rows.length;
  }

  function filter() {
    const wanted = find("input").value.trim().toLowerCase();
    const holds = (row) => searched.some(({ texts }) => texts[row].toLowerCase().includes(wanted));
    rows = wanted ? order.filter(holds) : order;
    draw(0);
  }

  for (const column of columns) {
    const heading = find("thead tr").appendChild(document.createElement("th"));
    heading.classList.toggle("number", !column.texts);
    const button = heading.appendChild(document.createElement("button"));
    button.textContent = column.name;
    button.addEventListener("click", () => {
      const descending = heading.getAttribute("aria-sort") === "ascending";
      find("[aria-sort]")?.removeAttribute("aria-sort");
      heading.setAttribute("aria-sort", descending ? "descending" : "ascending");
      order.sort(comparing(column, descending ? -1 : 1));
      filter();
    });
  }
  find("input").addEventListener("input", filter);
  find(".previous").addEventListener("click", () => draw(first - PAGE));
  find(".next").addEventListener("click", () => draw(first + PAGE));
  find(".controls").hidden = order.length <= PAGE;
  draw(0);
}

document.querySelectorAll(".table").forEach(start);
