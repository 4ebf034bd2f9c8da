// Shows the server's panels, and replaces only what has changed, so that sorting and zoom survive.
const REFRESH_MS = 2000;
const ERRORS_ONLY = 1;
const main = document.querySelector("main");
const state = JSON.parse(document.getElementById("state").textContent);
const shown = new Map();
for (const element of main.children) shown.set(element.dataset.panel, { element });

function sortTable(entry) {
  if (!entry.sort) return;
  const { column, direction } = entry.sort;
  const table = entry.element.querySelector("table");
  if (!table) return;
  [...table.tHead.rows[0].cells].forEach((heading, index) => {
    if (index === column) heading.setAttribute("aria-sort", direction > 0 ? "ascending" : "descending");
    else heading.removeAttribute("aria-sort");
  });
  const rows = [...table.tBodies[0].rows].sort((first, second) => {
    const [a, b] = [first, second].map((row) => row.cells[column].dataset.order);
    if (a === "" || b === "") return (a === "") - (b === ""); // blanks go last either way
    return direction * (isNaN(a - b) ? a.localeCompare(b, undefined, { numeric: true }) : a - b);
  });
  table.tBodies[0].append(...rows);
}

function showHtml(entry, html) {
  if (entry.html === html) return;
  const { scrollLeft = 0, scrollTop = 0 } = entry.element.querySelector(".scroll") ?? {};
  entry.html = entry.element.innerHTML = html;
  sortTable(entry);
  entry.element.querySelector(".scroll")?.scrollTo(scrollLeft, scrollTop);
}

async function showChart(entry, { title, spec }) {
  const { datasets, ...form } = spec;
  const [rows, shape] = [JSON.stringify(datasets.rows), JSON.stringify(form)];
  if (!entry.element.firstChild) {
    entry.element.className = "chart";
    entry.element.innerHTML = '<h3></h3><div class="plot"></div>';
  }
  entry.element.firstChild.textContent = title;
  entry.element.hidden = datasets.rows.length === 0;
  if (entry.element.hidden) return;
  if (shape !== entry.shape) {
    entry.element.view?.finalize();
    const options = { actions: false, renderer: "svg", logLevel: ERRORS_ONLY };
    entry.element.view = (await vegaEmbed(entry.element.lastChild, spec, options)).view;
  } else if (rows !== entry.rows) {
    await entry.element.view.data("rows", datasets.rows).resize().runAsync();
  }
  Object.assign(entry, { rows, shape });
}

async function show(panels) {
  for (const [id, entry] of shown) {
    if (panels.some((panel) => panel.id === id)) continue;
    entry.element.remove();
    shown.delete(id);
  }
  panels.forEach((panel, index) => {
    if (!shown.has(panel.id)) shown.set(panel.id, { element: document.createElement("section") });
    const entry = shown.get(panel.id);
    entry.element.dataset.panel = panel.id;
    if (main.children[index] !== entry.element) main.insertBefore(entry.element, main.children[index] ?? null);
    if (panel.html) showHtml(entry, panel.html);
  });
  for (const panel of panels) if (panel.spec) await showChart(shown.get(panel.id), panel);
}

async function refresh() {
  const panels = await fetch(state.live).then((reply) => reply.json()).catch(() => null);
  document.getElementById("offline").hidden = panels !== null;
  setTimeout(refresh, REFRESH_MS);
  if (panels) await show(panels);
}

main.addEventListener("click", ({ target }) => {
  const heading = target.closest("th");
  if (!heading) return;
  const entry = shown.get(heading.closest("section").dataset.panel);
  const direction = entry.sort?.column === heading.cellIndex ? -entry.sort.direction : 1;
  entry.sort = { column: heading.cellIndex, direction };
  sortTable(entry);
});

show(state.panels).then(() => state.live && setTimeout(refresh, REFRESH_MS));
