// Sorting and filtering tables, and following a row to the timeline.

// Numbers sort largest first and text from A, and a second click reverses. Missing values stay last.
function sortTable(header) {
  const isNumeric = header.classList.contains("number");
  const isAscending = header.ariaSort ? header.ariaSort == "descending" : !isNumeric;
  for (const other of header.parentElement.cells) other.ariaSort = null;
  header.ariaSort = isAscending ? "ascending" : "descending";
  const body = header.closest("table").tBodies[0];
  const entries = [...body.rows].map((row) => {
    const { dataset, textContent } = row.cells[header.cellIndex];
    const key = isNumeric ? Number(dataset.number.replace("inf", "Infinity")) : textContent;
    return { row, key, isMissing: Number.isNaN(key) || key === "" };
  });
  const compare = isNumeric ? (a, b) => a - b : new Intl.Collator("en", { numeric: true }).compare;
  entries.sort((a, b) => a.isMissing - b.isMissing || (isAscending ? 1 : -1) * compare(a.key, b.key));
  body.replaceChildren(...entries.map(({ row }) => row));
}

// Keeps the rows that contain every word of the filter.
function filterTable(input) {
  const words = input.value.toLowerCase().split(" ");
  const rows = [...input.closest(".table").querySelector("tbody").rows];
  for (const row of rows) {
    const text = [...row.cells].map((cell) => cell.textContent).join(" ").toLowerCase();
    row.hidden = !words.every((word) => text.includes(word));
  }
  const matchCount = rows.filter((row) => !row.hidden).length;
  input.nextElementSibling.value = input.value ? `${matchCount} of ${rows.length} rows match “${input.value}”` : "";
}

function activateElement({ target }) {
  const [header, row] = [target.closest(".sortable th"), target.closest("tr[data-first]")];
  if (header) sortTable(header);
  if (row && timeline) zoomToBars(Number(row.dataset.first), Number(row.dataset.last), row.dataset.group);
}

addEventListener("click", activateElement);
addEventListener("keydown", (event) => event.key == "Enter" && activateElement(event));
addEventListener("input", ({ target }) => filterTable(target));
